"""A real JupyterLab on the loopback interface, and headless Chromium to drive it."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from needs import need

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Lab:
    def __init__(self, browser, folder, url, token):
        self.browser, self.folder, self.url, self.token = browser, folder, url, token

    def printed_address(self):
        """With the token, which the server leaves out when it was given one."""
        printed = re.search(r"http://127\.0\.0\.1:\d+/\S*\?token=", (self.folder / ".home" / "log").read_text())
        return printed[0] + self.token

    def open(self, *cells, dark=False, height=1000):
        """A page on a new notebook, with these cells run."""
        name = f"{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.folder / name)
        page = self.reopen(name, dark, height)
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        errors = page.locator("[data-mime-type='application/vnd.jupyter.stderr']", has_text="Traceback")
        assert not errors.count(), errors.first.inner_text()
        return page

    def reopen(self, name, dark=False, height=1000):
        page = self.browser.new_page(viewport={"width": 1280, "height": height})
        page.set_default_timeout(60_000)
        page.goto(f"{self.url}lab/workspaces/{name[:-6]}/tree/{name}?token={self.token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.connectionStatus == 'connected'"
        )
        page.evaluate("jupyterapp.shell.collapseLeft()")
        set_theme(page, dark)
        return page

    @staticmethod
    def close(page):
        page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        page.close()


def set_theme(page, dark):
    theme = f"JupyterLab {'Dark' if dark else 'Light'}"
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", theme)
    page.wait_for_selector(f"body[data-jp-theme-name='{theme}']", state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")


def screenshot(element, name):
    """Saved only when TOSA_EXPLORE_SCREENSHOTS names a folder."""
    if folder := os.environ.get("TOSA_EXPLORE_SCREENSHOTS"):
        element.screenshot(path=Path(folder) / f"{name}.png")


def both_themes(page, element, name):
    for dark in (True, False) if os.environ.get("TOSA_EXPLORE_SCREENSHOTS") else ():
        set_theme(page, dark)
        screenshot(element, f"{name}-{'dark' if dark else 'light'}")


@contextmanager
def open_lab(folder):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = need(next(filter(None, map(shutil.which, names)), None), "Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    token, home = secrets.token_hex(16), folder / ".home"
    settings = {
        "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
        "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    }
    for plugin, values in settings.items():
        (home / "settings" / plugin).parent.mkdir(parents=True, exist_ok=True)
        (home / "settings" / f"{plugin}.jupyterlab-settings").write_text(json.dumps(values))
    places = {
        "JUPYTER_RUNTIME_DIR": "run",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "spaces",
    }
    environment = os.environ | {key: str(home / name) for key, name in places.items()} | {"JUPYTER_TOKEN": token}
    options = [
        "--no-browser",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "tosa_explore", "lab", "--dir", folder, *options]
        server = subprocess.Popen(command, cwd=folder.parent, env=environment, stdout=log, stderr=log)
    try:
        while not (found := [path for path in (home / "run").glob("jpserver-*.json") if path.stat().st_size]):
            assert server.poll() is None, (home / "log").read_text()
            time.sleep(0.1)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
            yield Lab(browser, folder, json.loads(found[0].read_text())["url"], token)
    finally:
        server.terminate()
        server.wait()
