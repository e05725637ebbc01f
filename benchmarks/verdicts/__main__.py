"""Score the validator on the labelled kernels: `python -m benchmarks.verdicts [NAME ...]`.

The peer is a plain `torch.testing.assert_close` against the op, on five random shapes.
"""

import argparse
import re
import time

import kitlib as kl
from benchmarks.verdicts import KERNELS, peer


def check(kernel, **options):
    run = kl.check_gradient if kernel.gradient else kl.check
    return run(kernel.fresh(), kernel.op, **kernel.options | options)


def faults_of(kernel, report):
    """How a report falls short of the kernel's labels."""
    if kernel.is_right:
        return [] if report.passed else ["false alarm"]
    if report.passed:
        return ["missed"]
    kinds = {finding.kind for finding in report.findings}
    is_explained = {*report.causes} & {*kernel.causes} or kinds & {*kernel.findings}
    is_explained = is_explained or "skips" in report.summary
    return ["wrong cause"] * bool({*report.causes} - {*kernel.causes}) + ["unexplained"] * (
        not is_explained
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("only", nargs="*", help="regular expressions for the kernels' names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true", help="leave out PyTorch")
    options = parser.parse_args()
    kernels = [k for k in KERNELS if any(re.search(p, k.name) for p in options.only or [""])]
    faults, times = [], {}
    for kernel in kernels:
        start = time.process_time()
        report = check(kernel, seed=options.seed)
        times[kernel.name] = time.process_time() - start
        faults += (found := faults_of(kernel, report))
        if found:
            said = [*report.causes, *(finding.text for finding in report.findings)]
            print(f"{kernel.name}: {', '.join(found)} {said}", flush=True)

    wrong, right = ([k for k in kernels if k.is_right == label] for label in (False, True))
    caught = len(wrong) - faults.count("missed")
    print(f"\nOf {len(wrong)} wrong and {len(right)} right kernels:")
    print(f"kitlib caught {caught} and explained {caught - faults.count('unexplained')},", end=" ")
    causes, alarms = faults.count("wrong cause"), faults.count("false alarm")
    print(f"with {causes} wrong causes and {alarms} false alarms")
    middle, slowest = sorted(times.values())[len(times) // 2], max(times, key=times.get)
    print(f"CPU time: median {middle:.1f} s, slowest {times[slowest]:.1f} s ({slowest})")
    if not options.no_peer:
        caught, alarms = (
            sum(not peer.passes(k, options.seed) for k in some) for some in (wrong, right)
        )
        print(f"assert_close caught {caught} and explained none, with {alarms} false alarms")


if __name__ == "__main__":
    main()
