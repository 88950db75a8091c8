"""Matches the sites of two runs. Two sites match if they have the same function and path under the app's root.

A report does not say where that root is. If the working folder moved along with the files, it is the root. Otherwise
the roots are the pair of folders that makes the most files match.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from looptop.model.code.frames import Frame, Stack
from looptop.model.report.view import Report
from looptop.wire import messages as wire
from looptop.wire.comprehensions import function_names, without_comprehension

Key = tuple[str, str]

_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages|node_modules|lib(?:64)?/python\d\.\d+t?)/")
_MAX_NAMESAKES = 50


class Names:
    """Gives each site of one run its key."""

    def __init__(self, root: str, full_names: dict[Frame, str]) -> None:
        self._root, self._full_names = root, full_names

    def key(self, site: Frame) -> Key:
        """A comprehension is a part of its function, as it is to Python itself since 3.12."""
        function = without_comprehension(self._full_names.get(site, site.function))
        if installed := _INSTALLED.match(site.file):
            return f"installed:{site.file[installed.end() :]}", function
        return site.file.removeprefix(self._root), function


def _names_in(stack: Stack) -> list[str]:
    return function_names([wire.Frame(each.file, each.line, each.function) for each in stack])


def match_names(before: Report, after: Report) -> tuple[Names, Names]:
    files = _own_files(before), _own_files(after)
    first, second = _root_folder(before, files[0]), _root_folder(after, files[1])
    if not (first and second and first != second):
        votes = Counter({("", ""): len(files[0] & files[1])})
        votes.update(roots for roots in _possible_roots(*files) if roots[0] != roots[1])
        first, second = max(votes, key=lambda roots: (votes[roots], roots == ("", ""), -len(roots[0]), roots))
    stacks = (stall.stack for run in (before, after) for loop in run.loops for stall in loop.stalls)
    named = (pair for stack in stacks for pair in zip(stack, _names_in(stack), strict=True))
    full_names = {frame: name for frame, name in named if name != frame.function}  # an older agent gave bare names
    return Names(first, full_names), Names(second, full_names)


def named_sites(run: Report) -> Iterator[Frame]:
    yield from filter(None, (total.site for total in run.sites))
    yield from filter(None, (finding.site for finding in run.findings))
    yield from (frame for loop in run.loops for stall in loop.stalls for frame in stall.stack)
    yield from (line.site for line in (run.profile.lines if run.profile else ()))
    yield from (part.site for route in run.routes for part in route.time or () if part.site)


def _own_files(run: Report) -> set[str]:
    return {site.file for site in named_sites(run) if site.file.startswith("/") and not _INSTALLED.match(site.file)}


def _root_folder(run: Report, files: set[str]) -> str | None:
    """The working folder, if all the app's files are under it."""
    folders = (loop.folder.rstrip("/") + "/" for loop in run.loops if loop.folder and loop.folder != "/")
    return next((folder for folder in folders if all(file.startswith(folder) for file in files)), None)


def _possible_roots(before: set[str], after: set[str]) -> Iterator[tuple[str, str]]:
    """For each pair of files with the same name, yields their paths with the common ending removed."""
    by_name = defaultdict(list)
    for file in sorted(after):
        by_name[file.rpartition("/")[2]].append(file)
    for file in before:
        for other in by_name[file.rpartition("/")[2]][:_MAX_NAMESAKES]:
            first, second = file.split("/"), other.split("/")
            while first and second and first[-1] == second[-1]:
                del first[-1], second[-1]
            yield "/".join([*first, ""]), "/".join([*second, ""])
