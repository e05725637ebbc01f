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
            page = browser.new_page(viewport={"width": 1280, "height": 1100})
            yield Lab(page, folder / "work", address, token)
        finally:
            browser.close()


class Lab:
    """One browser tab. `script_errors` and `outside_requests` should stay empty."""

    def __init__(self, page, folder, address, token):
        self.page, self.folder = page, folder
        self.script_errors, self.outside_requests = [], []
        page.set_default_timeout(60_000)
        page.route(re.compile(f"^(?!{re.escape(address)}/)"), self._refuse)
        page.goto(f"{address}/lab?token={token}")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        page.on("pageerror", lambda error: self.script_errors.append(error.stack or str(error)))

    def _refuse(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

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
        name = f"copy-{len(list(self.folder.glob('*.ipynb')))}.ipynb"
        nbformat.write(content, self.folder / name)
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
        """Run every cell, and return the explorers once all are drawn."""
        self.show().lab.command("notebook:run-all-cells")
        outputs = self.lab.page.evaluate(
            "jupyterapp.shell.currentWidget.model.toJSON().cells.flatMap(c => c.outputs ?? [])"
        )
        assert [output for output in outputs if output["output_type"] == "error"] == []
        both = {"application/vnd.jupyter.widget-view+json", "image/png"}  # as only explorers have
        count = sum(both <= set(output.get("data", ())) for output in outputs)
        explorers = [Explorer(self.root.locator(".kl-explorer").nth(i)) for i in range(count)]
        for explorer in explorers:
            explorer.settle()
        return explorers


class Explorer:
    """An explorer as its reader sees it."""

    def __init__(self, root):
        self.root = root

    def settle(self):
        self.root.and_(self.root.page.locator('[aria-busy="false"]')).wait_for()
        assert "The explorer failed" not in self.error()

    def control(self, name):
        return self.root.locator(f'.kl-control[data-name="{name}"]')

    def choices(self):
        """The options of each control that is not a slider."""
        return dict(
            self.root.locator(".kl-control:has(.kl-options)").evaluate_all(
                """all => all.map(
                    c => [c.dataset.name, [...c.querySelectorAll("input")].map(i => i.value)])"""
            )
        )

    def chosen(self, name):
        return self.control(name).locator("input:checked").get_attribute("value")

    def choose(self, name, option):
        self.control(name).get_by_role("radio", name=str(option), exact=True).check()
        self.settle()

    def slide(self, name, value):
        self.control(name).locator("input").fill(str(value))
        self.settle()

    def panel(self, name):
        return self.root.locator(f'.kl-panel[data-name="{name}"]')

    def point(self, name, index):
        self.panel(name).locator(f'[data-index="{",".join(map(str, index))}"]').hover()

    def values(self, name, only=""):
        """The number in each cell of a panel, by index."""
        cells = self.panel(name).locator(f".kl-cell{only}")
        pairs = cells.evaluate_all("all => all.map(c => [c.dataset.index, c.textContent])")
        return {tuple(map(int, index.split(","))): read(text) for index, text in pairs}

    def lit(self, name):
        return set(self.values(name, ".kl-lit"))

    def written_sum(self):
        """The factors of each term, and the total."""
        terms, total = self.root.locator(".kl-sum").text_content().split(" = ")
        return [tuple(map(read, term.split("·"))) for term in terms.split(" + ")], read(total)

    def error(self):
        return "\n".join(self.root.get_by_role("alert").all_text_contents())


def read(text):
    return float(text.replace("−", "-")) if text else None
