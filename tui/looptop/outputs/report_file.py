"""Where a report goes. The path is tried before the run, so that a long run is not lost to a typing slip."""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from looptop.errors import LooptopError, reason
from looptop.model.report.view import Report
from looptop.outputs.folded import render_folded
from looptop.outputs.json_report import render_report
from looptop.outputs.speedscope import render_speedscope
from looptop.outputs.text import render_text
from looptop.recording.format import starts_a_recording

_START_BYTES = 4096


def _render_html(report: Report) -> str:
    from looptop.outputs.html.page import render_page  # jinja2 is slow to import

    return render_page(report)


_FORMATS: dict[str, Callable[[Report], str]] = {
    ".speedscope.json": render_speedscope,  # before ".json", which would match it too
    ".json": render_report,
    ".html": _render_html,
    ".htm": _render_html,
    ".folded": render_folded,
    ".txt": render_text,
}


def render(suffix: str, report: Report) -> str:
    return _FORMATS[suffix](report)


def _is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return starts_a_recording(file.read(_START_BYTES))


def _replace(path: Path, data: bytes) -> None:
    """Writes the file whole or not at all, so that a full disk does not destroy the previous report."""
    is_new = not path.exists()
    if not is_new and not path.is_file():  # a pipe or a device, such as /dev/null, has to stay one
        with open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb") as stream:
            os.set_blocking(stream.fileno(), True)
            stream.write(data)
        return
    draft = path.with_name(f".looptop-{os.urandom(8).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if is_new else 0o600), "wb") as file:
            if not is_new:
                _copy_access(path, draft)
            file.write(data)
        os.utime(draft)  # an empty report would keep the old one's time
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise


def _copy_access(old: Path, new: Path) -> None:
    """Copies the old file's owner, group, mode and ACL, as far as this user may set them."""
    found = old.stat()
    for owner in ((-1, found.st_gid), (found.st_uid, -1)):
        with suppress(OSError):
            os.chown(new, *owner, follow_symlinks=False)
    with suppress(OSError):  # some file systems have no modes
        shutil.copystat(old, new, follow_symlinks=False)
        if new.stat().st_gid != found.st_gid:  # the old group's rights must not go to another group
            new.chmod(stat.S_IMODE(found.st_mode) & ~stat.S_IRWXG)


class ReportFile:
    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.expanduser(path))
        self._target = Path(os.path.realpath(self._path))
        self._suffix = next((ending for ending in _FORMATS if self._path.name.lower().endswith(ending)), "")
        try:
            if os.path.lexists(self._target):
                os.close(os.open(self._target, os.O_WRONLY | os.O_NONBLOCK))
            if self._target.is_file() and _is_recording(self._target):
                raise LooptopError(f"Cannot write the report to {path}: it holds a recording. Choose another path.")
            tempfile.TemporaryFile(dir=self._target.parent).close()
        except OSError as error:
            raise LooptopError(f"Cannot write the report to {path}: {reason(error)}. Choose another path.") from None
        if self._suffix not in _FORMATS:
            endings = ", ".join(_FORMATS)
            raise LooptopError(f"Cannot write the report to {path}: its ending names no format. Use {endings}.")

    def write(self, report: Report) -> str | None:
        """Gives a sentence if it came out empty, and its format has no place to say why."""
        data = render(self._suffix, report).encode()
        try:
            _replace(self._target, data)
        except OSError as error:
            raise LooptopError(
                f"Cannot write the report to {self._path}: {reason(error)}. {self._rescue(data)}"
            ) from None

        why = f"no loop was {report.threshold_ms:g} ms late" if report.loops else "no loop was seen"
        if self._suffix == ".folded" and not data:
            return f"{self._path} is empty: it holds stalls, and {why}. For busy time, use .speedscope.json."
        if self._suffix == ".speedscope.json" and not json.loads(data)["profiles"]:
            return f"{self._path} is empty: {why}, and no busy time was sampled. --detail full always samples."
        return None

    def _rescue(self, data: bytes) -> str:
        try:
            with tempfile.NamedTemporaryFile(prefix="looptop-report-", suffix=self._suffix, delete=False) as spare:
                spare.write(data)
        except OSError:
            return "Make room, and run again."
        return f"It was saved as {spare.name} instead."
