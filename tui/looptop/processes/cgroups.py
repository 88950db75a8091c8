"""The CPU quotas that bind a process, from Linux's cgroups of either version."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Quota(NamedTuple):
    cores: float
    throttled_ms: float  # so far


def cpu_folders(process: Path, own: Path = Path("/proc/self")) -> list[Path]:
    """The process's cgroup and those above it, as far as this process can see them. Both are folders in /proc."""
    groups = [line.split(":", 2) for line in (process / "cgroup").read_text().splitlines()]
    # Where both versions are mounted, a controller of version 1 is not in version 2.
    old = [path for _, controllers, path in groups if "cpu" in controllers.split(",")]
    paths = old or [path for _, controllers, path in groups if not controllers]
    for root, mount in _mounts(own, is_old=bool(old)):
        for path in map(Path, paths):
            if path.is_relative_to(root) and ".." not in path.parts:
                inside = path.relative_to(root)
                return [mount / each for each in (inside, *inside.parents)]
    return []


def read_quotas(folders: list[Path]) -> Iterator[Quota]:
    for folder in folders:
        with suppress(OSError, KeyError, ValueError):  # it has no CPU controller, or has just been removed
            if (cores := _cores(folder)) > 0:
                counts = dict(line.split() for line in (folder / "cpu.stat").read_text().splitlines())
                in_usec = counts.get("throttled_usec")
                yield Quota(cores, int(in_usec) / 1e3 if in_usec else int(counts["throttled_time"]) / 1e6)


def _cores(folder: Path) -> float:
    """Negative if there is no limit."""
    if (folder / "cpu.max").exists():
        quota, period = (folder / "cpu.max").read_text().split()
    else:
        quota, period = ((folder / f"cpu.cfs_{name}_us").read_text() for name in ("quota", "period"))
    return -1 if quota == "max" else int(quota) / int(period)


def _mounts(own: Path, is_old: bool) -> Iterator[tuple[Path, Path]]:
    """Each is the cgroup that is mounted, and where."""
    for line in (own / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, about = line.partition(" - ")
        kind, *_, options = about.split()
        if (kind == "cgroup" and "cpu" in options.split(",")) if is_old else kind == "cgroup2":
            yield Path(mount.split()[3]), Path(mount.split()[4])
