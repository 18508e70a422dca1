"""JupyterLab in a headless Chromium. Both stay on loopback, and the kernel has no ipywidgets."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import nbformat

from notebooks.refresh import METADATA
from yarn.driving import eventually

PATIENCE = 240
KERNEL = """import sys
sys.modules["ipywidgets"] = None
from ipykernel.kernelapp import launch_new_instance
launch_new_instance()"""
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1100,1400",
]
PANEL = "window.jupyterapp?.shell.currentWidget"


def why_unavailable():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        return "PATH has no chromium and chromedriver (Debian: chromium, chromium-driver)"
    if not (find_spec("jupyterlab") and find_spec("selenium")):
        return "JupyterLab and Selenium are not installed: pip install --group browser"
    return None


@contextmanager
def server(folder, python=sys.executable, kernel=KERNEL, *, extensions=False):
    """Serves the notebooks in `folder`, with none of the user's settings. Gives its URL and token."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]  # If it is taken by then, the server tries others.
    with tempfile.TemporaryDirectory() as own:
        home = Path(own)
        spec = {
            "argv": [python, "-c", kernel, "-f", "{connection_file}"],
            "display_name": "Python 3",
            "language": "python",
        }
        config = {
            "ServerApp": {
                "ip": "127.0.0.1",
                "port": port,
                "root_dir": str(folder),
                "allow_root": True,
                "terminals_enabled": False,
                "jpserver_extensions": {"jupyter_lsp": False},
                "tornado_settings": {"page_config_data": {"buildCheck": False, "buildAvailable": False}},
            },
            "IdentityProvider": {"token": secrets.token_hex()},
            "KernelManager": {"transport": "ipc"},
            "MappingKernelManager": {"kernel_info_timeout": PATIENCE},
            "LabApp": {
                "open_browser": False,
                "core_mode": not extensions,
                "expose_app_in_browser": True,
                "news_url": None,
                "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
                "extension_manager": "readonly",
            },
        }
        files = {
            "kernels/python3/kernel.json": spec,
            "jupyter_server_config.json": config,
            "lab/user-settings/@jupyterlab/apputils-extension/notification.jupyterlab-settings": {
                "fetchNews": "false",
                "checkForUpdates": False,
            },
        }
        for name, content in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(json.dumps(content))
        places = "JUPYTER_CONFIG_DIR JUPYTER_DATA_DIR JUPYTER_RUNTIME_DIR JUPYTER_PATH IPYTHONDIR"
        env = os.environ | dict.fromkeys(places.split(), own)
        with subprocess.Popen([python, "-m", "jupyterlab"], env=env, stdin=subprocess.DEVNULL) as process:

            def announced():
                assert process.poll() is None, "JupyterLab has exited"
                try:
                    info = json.loads((home / f"jpserver-{process.pid}.json").read_text())
                    socket.create_connection(("127.0.0.1", info["port"])).close()
                except (OSError, ValueError):
                    return None
                return info

            try:
                info = eventually(announced, PATIENCE)
                yield info["url"], info["token"]
            finally:
                process.terminate()


@contextmanager
def browser():
    from selenium import webdriver

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in [*CHROMIUM_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(flag)
        # Given a driver's path, Selenium downloads nothing.
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
            driver.set_script_timeout(PATIENCE)
            yield driver


class Lab:
    """One notebook at a time, used as a person would."""

    def __init__(self, folder, url, token, driver):
        self.folder, self.url, self.token, self.driver = folder, url, token, driver

    def open(self, name):
        self.driver.get(f"{self.url}doc/tree/{name}?token={self.token}")
        self._wait_for_kernel()

    def new(self):
        name = f"{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=METADATA)
        nbformat.write(notebook, self.folder / name)
        self.open(name)

    def run(self, source):
        """Start a new last cell, and return its number."""
        return self.driver.execute_script(
            f"""const notebook = {PANEL}.content, number = notebook.widgets.length;
            notebook.model.sharedModel.insertCell(number, {{cell_type: "code", source: arguments[0]}});
            notebook.activeCellIndex = number;
            notebook.deselectAll();
            jupyterapp.commands.execute("notebook:run-cell");
            return number""",
            source,
        )

    def output(self, cell):
        return self.driver.execute_script(f"return {PANEL}.content.widgets[{cell}].outputArea.node")

    def text(self, cell):
        """What a reader sees under the cell, once it is scrolled to."""
        return self.driver.execute_script(
            f"""const cell = {PANEL}.content.widgets[{cell}];
            cell.node.scrollIntoView({{block: "nearest"}});
            return cell.outputArea.node.innerText"""
        )

    def wait_for(self, cell, *texts, without=()):
        """Wait until the cell's output has all of `texts` and none of `without`, and return it."""
        seen = ""

        def is_shown():
            nonlocal seen
            seen = self.text(cell)
            return all(text in seen for text in texts) and not any(text in seen for text in without)

        try:
            eventually(is_shown, PATIENCE, pause=0.3)
        except AssertionError:
            raise AssertionError(f"wanted {texts} without {without}, but the page has:\n{seen}") from None
        return seen

    def reload(self):
        self._await(f"{PANEL}.context.save()")
        self.driver.refresh()
        self._wait_for_kernel()

    def restart_kernel(self):
        self._await(f"{PANEL}.sessionContext.restartKernel()")

    def shut_down_kernel(self):
        self._await(f"{PANEL}.context.save().then(() => {PANEL}.sessionContext.shutdown())")

    def _await(self, promise):
        self.driver.execute_script(f"return {promise}.then(() => null)")

    def _wait_for_kernel(self):
        session = f"{PANEL}?.sessionContext"
        is_ready = f"""return {session}?.isReady && {PANEL}.isRevealed
            && {session}.session?.kernel?.connectionStatus == 'connected'"""
        eventually(lambda: self.driver.execute_script(is_ready), PATIENCE, pause=0.3)
