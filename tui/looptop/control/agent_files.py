"""Copies of the agents, for processes that cannot read looptop's own."""

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

import looptop_agent
from looptop.errors import LooptopError, reason
from looptop.processes.linux import root_of
from looptop_agent.transport.folder import check_folder

_INSTALLED = Path(looptop_agent.__file__).parent


def _files() -> list[Path]:
    return sorted(path for path in _INSTALLED.rglob("*") if path.suffix in (".py", ".js", ".json"))


def write_agents(folder: Path) -> Path:
    """Readable by all, since an image seldom runs as the user who built it."""
    package = folder / _INSTALLED.name
    folder.mkdir(parents=True, exist_ok=True)
    for source in _files():
        target = package / source.relative_to(_INSTALLED)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes())
        target.chmod(0o644)
        for parent in target.relative_to(folder).parents[:-1]:
            (folder / parent).chmod(0o755)
    return package


def agents_for(process: psutil.Process) -> Path:
    """A copy in the process's own /tmp, by the path that it knows it by. inject.py stands beside it."""
    root = root_of(process.pid)
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in _files())).hexdigest()[:12]
    # It stays: an agent loads some of its files later. It is ours, so the process's user cannot change it.
    folder = root / "tmp" / f"looptop-agent-{os.geteuid()}-{digest}"
    package = "/" / folder.relative_to(root) / _INSTALLED.name
    try:
        if not os.path.lexists(folder):
            draft = Path(tempfile.mkdtemp(prefix="looptop-agent-", dir=folder.parent))
            try:
                write_agents(draft)
                loader = (_INSTALLED / "boot" / "inject.py").read_text()
                (draft / "inject.py").write_text(f"{loader}\n\nload_soon({str(package)!a})\n")
                (draft / "inject.py").chmod(0o644)
                draft.chmod(0o755)
                with suppress(OSError):  # another looptop was quicker
                    draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        check_folder(str(folder), os.geteuid())
    except OSError as error:
        raise LooptopError(
            f"Cannot attach to {process.pid}: the agent cannot be copied to {folder}: {reason(error)}. "
            "Build it into the image with looptop agent DIR."
        ) from None
    return package
