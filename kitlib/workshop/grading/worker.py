"""The process that runs one notebook's answers. It reports each as a line of JSON in a file."""

import dataclasses
import io
import json
import linecache
import os
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np

import kitlib as kl
from kitlib.course import catalogue
from kitlib.course.messages import WRONG, Verdict
from kitlib.course.wording import told

MAX_FILE = 100_000_000  # bytes that an answer may write to one file, where the system can limit it


def mark(id: str, statements: list[str], expression: str, seed: int) -> Verdict:
    variables: dict[str, Any] = {"np": np, "kl": kl, "__name__": "__main__"}
    failed = [code for code in statements if _run(code, variables)]
    # A second try, in case cells were moved above the ones that they need.
    errors = [error for code in failed if (error := _run(code, variables))]
    if error := _run(f"_answer = ({expression})", variables):
        return Verdict(WRONG, f"The code for this answer does not run: {(*errors, error)[0]}")
    verdict = catalogue.find(id).mark(variables["_answer"], seed)
    if errors and not verdict.passed:
        body = f"Code that it needs does not run: {errors[0]}\n{verdict.body}".strip()
        return dataclasses.replace(verdict, state=WRONG, body=body)
    return verdict


def _run(code: str, variables: dict[str, Any]) -> str:
    """Run a statement, with its source on record as a notebook's is, and give its error."""
    name = f"<cell {len(linecache.cache)}>"
    linecache.cache[name] = (len(code), None, f"{code}\n".splitlines(keepends=True), name)
    try:
        exec(compile(code, name, "exec"), variables)
    except SyntaxError as error:
        return f"`SyntaxError`: {error.msg}, in `{(error.text or code).strip():.100}`"
    except BaseException as error:
        return told(error)
    return ""


def _end_with_the_grader(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def main(job_file: str, results_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    catalogue.by_id()  # loaded before any answer's clock starts
    if sys.platform != "win32":  # there, a pending read on the pipe can block imports
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE, MAX_FILE))
        threading.Thread(target=_end_with_the_grader, args=[os.dup(0)], daemon=True).start()
    sys.stdin = io.StringIO()
    os.dup2(1, 2)  # errors so far were the kit's; from here on they go nowhere, like the output
    with open(results_file, "a", encoding="ascii") as results:
        print("ready", file=results, flush=True)
        for answer in job["answers"]:
            verdict = mark(**answer, seed=job["seed"])
            print(json.dumps(dataclasses.asdict(verdict)), file=results, flush=True)
    os._exit(0)  # without waiting for any thread that an answer left running


if __name__ == "__main__":
    main(*sys.argv[1:])
