"""Tells what local workers wrote from what was shipped to them, and removes only the latter.

All that this needs is on disk, so another process can clear up after a driver that was killed.
"""

import json
import logging
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from raddle.backend.environments import ARCHIVE, PACKAGES, PEX_CACHE
from raddle.backend.shipping import BUNDLE

logger = logging.getLogger(__name__)

COPIES = "shipped"
"""The folder of shipped files. Those beside it are the containers'."""

_INVENTORY = ".raddle-inventory"  # Empty until workers may run, and gone once the folder has been cleared.
_CACHES = "__pycache__", PEX_CACHE
_FILES_NAMED = 3


def begin(workspace: Path) -> None:
    """Mark a new workspace as one in which no worker has run."""
    (workspace / _INVENTORY).touch()


def take_inventory(workspace: Path) -> None:
    """Record the shipped files as they are before the first worker runs."""
    if not (workspace / _INVENTORY).stat().st_size:
        copies = workspace / COPIES
        stamps = {str(path.relative_to(copies)): _stamp(path) for path in _inside_out(copies)}
        (draft := workspace / f"{_INVENTORY}.new").write_text(json.dumps(stamps))
        draft.replace(workspace / _INVENTORY)


def clear_container(folder: Path) -> None:
    """Remove a container's links to shipped files, and its folder if that leaves nothing."""
    with suppress(OSError):
        if (folder / PACKAGES).is_symlink():
            _clear_environment(folder / ARCHIVE)
        for path in list(folder.iterdir()):
            if path.name in _CACHES:
                shutil.rmtree(path, ignore_errors=True)
            elif path.is_symlink() and _is_link_to_copy(path):
                path.unlink()
        folder.rmdir()


def clear(workspace: Path) -> None:
    """Remove all of a workspace that no worker wrote, and say where the rest is."""
    inventory, copies = workspace / _INVENTORY, workspace / COPIES
    if not inventory.exists():
        workspace.rmdir()  # If what was kept has been taken away.
        return
    if not inventory.stat().st_size:
        shutil.rmtree(workspace)
        return
    for folder in list(workspace.iterdir()):
        if folder != copies and not folder.is_symlink():
            clear_container(folder)
    stamps = {}
    with suppress(ValueError):  # If it is damaged, nothing is known to be ours.
        stamps = json.loads(inventory.read_text())
    for path in _inside_out(copies):
        with suppress(OSError):
            if path.name in _CACHES:
                shutil.rmtree(path)
            elif stamps.get(str(path.relative_to(copies))) == (stamp := _stamp(path)):
                path.unlink() if stamp else path.rmdir()
    inventory.unlink()
    for folder in copies, workspace:
        with suppress(OSError):
            folder.rmdir()
    if workspace.exists():
        kept = [str(path.relative_to(workspace)) for path in islice(_leaves(workspace), _FILES_NAMED + 1)]
        listing = ", ".join(kept[:_FILES_NAMED]) + " and more" * (len(kept) > _FILES_NAMED)
        logger.warning("the files that local workers wrote are kept in %s: %s", workspace, listing)


def _clear_environment(prefix: Path) -> None:
    """Remove the links that join an environment's layers."""
    for path in [prefix] if prefix.is_symlink() else [*_inside_out(prefix), prefix]:
        with suppress(OSError):
            path.unlink() if path.is_symlink() or path == prefix / "pyvenv.cfg" else path.rmdir()


def _is_link_to_copy(link: Path) -> bool:
    return link.readlink().parts[-2:] in ((COPIES, link.name), (BUNDLE, link.name))


def _stamp(path: Path) -> list[int]:
    """What changes when a file is written or replaced. A folder has none."""
    status = path.lstat()
    return [] if stat.S_ISDIR(status.st_mode) else [status.st_ino, status.st_size, status.st_mtime_ns]


def _inside_out(top: Path) -> Iterator[Path]:
    """All under `top`, each folder after its contents. No link is followed."""
    for parent, folders, files in os.walk(top, topdown=False):
        yield from (Path(parent, name) for name in (*files, *folders))


def _leaves(top: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(top):
        yield from (Path(parent, name) for name in (files if files or folders else [""]))
