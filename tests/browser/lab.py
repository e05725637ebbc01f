"""Run JupyterLab on loopback and drive it in Chromium, for the tests and the benchmark."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat

from tests.browser.widgets import Explorer

ROOT = Path(__file__).parents[2]
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},  # keep every cell in the page
    "docmanager-extension/plugin": {"autosave": False},
}
READ = """async (path) => {
    const kernelPreference = { shouldStart: false, canStart: false };
    const panel = await jupyterapp.commands.execute("docmanager:open", { path, kernelPreference });
    await panel.context.ready;
    await panel.revealed;
    const [text, code] = panel.content.widgets;
    await Promise.all([text.ready, code.ready]);
    code.model.trusted = true;  // so that scripts and frames in the outputs run too
    const all = (selector) => [...panel.node.querySelectorAll(selector)];
    const frame = () => new Promise(requestAnimationFrame);
    const drawn = () => all(".jp-RenderedMarkdown > *").length
        && all(".jp-OutputArea-child").length >= code.model.outputs.length;
    for (let i = 0; i < 3600 && !drawn(); i++) await frame();
    await text.renderer.latexTypesetter?.typeset(text.renderer.node);
    const images = all("img");
    await Promise.allSettled(images.map((image) => image.decode()));
    await frame();
    await document.fonts.ready;
    const seen = {
        drawn: Boolean(drawn()),
        images: images.length,
        broken: images.filter((image) => !image.naturalWidth).map((image) => image.src),
        bad_formulas: all("mjx-merror").map((node) => node.getAttribute("data-mjx-error")),
    };
    panel.dispose();
    return seen;
}"""


def find_chromium():
    names = [os.environ["KITLIB_CHROMIUM"]] if os.environ.get("KITLIB_CHROMIUM") else []
    for name in names or ["chromium", "chromium-browser", "google-chrome"]:
        if path := shutil.which(name):
            return path
    raise FileNotFoundError("No Chromium: put one on PATH, or set KITLIB_CHROMIUM to its path.")


@contextlib.contextmanager
def server(folder):
    """Serve `folder/work`, apart from the user's own settings. Yields the address and token."""
    for name, values in SETTINGS.items():
        file = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    (folder / "work").mkdir()
    token = secrets.token_hex()
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log = folder / "server.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            command, cwd=folder / "work", env=environment, stdout=file, stderr=file
        )
    try:
        deadline = time.monotonic() + 120
        while not (found := re.search(r"(http://127\.0\.0\.1:[1-9]\d*)/", log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield found[1], token
    finally:
        process.terminate()
        process.wait(60)


@contextlib.contextmanager
def open_lab(folder):
    from playwright.sync_api import sync_playwright

    chromium = find_chromium()
    with server(folder) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        try:
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            yield Lab(page, folder / "work", address, token)
        finally:
            browser.close()


class Lab:
    """One browser tab. `script_errors` and `outside_requests` should stay empty."""

    def __init__(self, page, folder, address, token):
        self.page, self.folder, self.address = page, folder, address
        self.script_errors, self.outside_requests = [], []
        self.missed_deadlines = 0
        page.set_default_timeout(120_000)
        page.route(re.compile(f"^(?!{re.escape(address)}/)"), self._refuse)
        page.on("websocket", self._note_socket)
        page.goto(f"{address}/lab?token={token}")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        page.on("pageerror", self._note_error)

    def _note_error(self, error):
        """anywidget complains to the console of a slow start, which our widgets survive."""
        if "Failed to initialize model" in str(error):
            self.missed_deadlines += 1
        else:
            self.script_errors.append(error.stack or str(error))

    def _refuse(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

    def _note_socket(self, socket):
        if not socket.url.startswith(f"ws{self.address.removeprefix('http')}/"):
            self.outside_requests.append(socket.url)

    def command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(script, [name, arguments])

    def open(self, notebook):
        """Open a copy of a notebook, given by its path or as a list of cells of code."""
        if isinstance(notebook, Path):
            content = nbformat.read(notebook, as_version=4)
        else:
            content = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, notebook)))
            content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        name = self._save(content)
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(
            """name => {
                const context = jupyterapp.shell.currentWidget?.context;
                return context?.path === name
                    && context.sessionContext.session?.kernel?.connectionStatus === "connected";
            }""",
            arg=name,
        )
        return Notebook(self, name)

    def read(self, lesson):
        """Render a lesson's text and stored outputs, as trusted, with no kernel; then close it.

        Editors are what costs time, so the text goes in one cell and the outputs in another.
        """
        texts = [cell for cell in lesson.cells if cell.cell_type == "markdown"]
        text = nbformat.v4.new_markdown_cell("\n\n".join(cell.source for cell in texts))
        text.attachments = {k: v for cell in texts for k, v in cell.get("attachments", {}).items()}
        outputs = [output for cell in lesson.cells for output in cell.get("outputs", [])]
        outputs = [output for output in outputs if output.get("data") != {}]  # these draw nothing
        cells = [text, nbformat.v4.new_code_cell(outputs=outputs)]
        return self.page.evaluate(READ, self._save(nbformat.v4.new_notebook(cells=cells)))

    def _save(self, content):
        name = f"copy-{len(list(self.folder.glob('*.ipynb')))}.ipynb"
        nbformat.write(content, self.folder / name)
        return name

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(
            f'body[data-jp-theme-name="JupyterLab {name}"]', state="attached"
        )
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


class Notebook:
    def __init__(self, lab, name):
        self.lab, self.name = lab, name
        identifier = lab.page.evaluate("jupyterapp.shell.currentWidget.id")
        self.root = lab.page.locator(f'[id="{identifier}"]')

    def show(self):
        self.lab.command("docmanager:open", path=self.name)
        return self

    def run(self):
        """Run every cell, and return the explorers and views once all are drawn."""
        self.show().lab.command("notebook:run-all-cells")
        outputs = self.lab.page.evaluate(
            "jupyterapp.shell.currentWidget.model.toJSON().cells.flatMap(c => c.outputs ?? [])"
        )
        assert [output for output in outputs if output["output_type"] == "error"] == []
        both = {"application/vnd.jupyter.widget-view+json", "image/png"}  # as only ours have
        count = sum(both <= set(output.get("data", ())) for output in outputs)
        explorers = [Explorer(self.root.locator(".kl-widget").nth(i)) for i in range(count)]
        for explorer in explorers:
            explorer.settle()
        return explorers
