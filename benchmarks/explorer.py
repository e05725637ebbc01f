"""Time the explorer in JupyterLab and Chromium: `python -m benchmarks.explorer`.

Each time runs, inside the page, from the input event to the end of the next frame that shows its
effect. It includes the wait for that frame, and for a control the round trip to the kernel.
"""

import os
import platform
import statistics
import tempfile
from pathlib import Path

from tests.browser.lab import open_lab

SETUP = """import numpy as np
import kitlib as kl
def values(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)"""
CASES = {
    "7×7×1, 3×3×1×1 filter": "values(1, 7, 7, 1), values(3, 3, 1, 1)",
    "7×7×3, 3×3×3×2 filter": "values(1, 7, 7, 3), values(3, 3, 3, 2)",
    "600×512×3, 3×3×3×1 filter": "kl.load_image()[None], values(3, 3, 3, 1)",
}

MEASURE = """async (root, [kind, count]) => {
    const pause = (ms) => new Promise((done) => setTimeout(done, ms));
    const painted = () => new Promise((done) => requestAnimationFrame(() => {
        const { port1, port2 } = new MessageChannel();  // a task posted here runs after the paint
        port1.onmessage = done;
        port2.postMessage(0);
    }));
    const redrawn = () => new Promise((done) => {
        const observer = new MutationObserver(() => { observer.disconnect(); done(); });
        observer.observe(root.querySelector(".kl-stage"), { childList: true });
    });
    const act = {
        point(i) {
            const cells = root.querySelectorAll('[data-name="y"] .kl-cell');
            const cell = cells[(i + 1) % cells.length];
            cell.dispatchEvent(new PointerEvent("pointermove", { bubbles: true }));
            if (!cell.matches(".kl-current")) throw new Error("pointing had no effect");
        },
        control(i) {
            root.querySelectorAll('[data-name="strides"] input')[(i + 1) % 3].click();
            return redrawn();
        },
        window(i) {
            const slider = root.querySelector('[data-name="x rows"] input');
            slider.value = 20 + 31 * i;
            slider.dispatchEvent(new Event("input"));
            return redrawn();
        },
    }[kind];
    root.scrollIntoView();
    const times = [];
    for (let i = 0; i < count; i++) {
        await pause(40 + (i * 7) % 17);  // land at every phase of the frame
        const start = performance.now();
        await act(i);
        await painted();
        times.push(performance.now() - start);
    }
    return times;
}"""


def main() -> None:
    cells = [f"kl.explore(kl.conv2d, {arrays}, padding='SAME')" for arrays in CASES.values()]
    with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
        version = lab.page.context.browser.version
        print(f"{platform.machine()}, {os.cpu_count()} cores, Chromium {version}; medians in ms\n")
        print("| `conv2d` on | Pointing | A control | Moving the window |\n|---|---|---|---|")
        for name, explorer in zip(CASES, lab.open([SETUP, *cells]).run(), strict=True):
            counts = {"point": 51, "control": 15, "window": 15 * explorer.control("x rows").count()}
            times = [explorer.root.evaluate(MEASURE, list(job)) for job in counts.items()]
            figures = [f"{statistics.median(t):.0f}" if t else "" for t in times]
            print(f"| {name} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
