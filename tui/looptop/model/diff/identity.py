"""Which sites of two runs are the same: those of one function, in one file under the app's root.

A report does not say where that root is. It is taken to be the working folder if that has moved along with the
files, and otherwise the pair of folders that makes the most files agree.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from looptop.model.diff.run import Run, Site

Key = tuple[str, str]

_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages|node_modules|lib(?:64)?/python\d\.\d+t?)/")
_MAX_NAMESAKES = 50


class Names:
    """Gives each site of one run its key."""

    def __init__(self, root: str, bare_names: set[str]) -> None:
        self._root, self._bare_names = root, bare_names

    def key(self, site: Site) -> Key:
        # An older agent, and py-spy, say <genexpr> for what is otherwise total.<genexpr>.
        function = bare if (bare := site.function.rpartition(".")[2]) in self._bare_names else site.function
        if installed := _INSTALLED.match(site.file):
            return f"installed:{site.file[installed.end() :]}", function
        return site.file.removeprefix(self._root), function


def match_names(before: Run, after: Run) -> tuple[Names, Names]:
    files = _own_files(before), _own_files(after)
    first, second = _root_folder(before, files[0]), _root_folder(after, files[1])
    if not (first and second and first != second):
        votes = Counter({("", ""): len(files[0] & files[1])})
        votes.update(roots for roots in _possible_roots(*files) if roots[0] != roots[1])
        first, second = max(votes, key=lambda roots: (votes[roots], roots == ("", ""), -len(roots[0]), roots))
    bare_names = {site.function for run in (before, after) for site in run.sites() if site.function.startswith("<")}
    return Names(first, bare_names), Names(second, bare_names)


def _own_files(run: Run) -> set[str]:
    return {site.file for site in run.sites() if site.file.startswith("/") and not _INSTALLED.match(site.file)}


def _root_folder(run: Run, files: set[str]) -> str | None:
    """The working folder, if all the app's files are under it."""
    folders = (loop.folder.rstrip("/") + "/" for loop in run.judged if loop.folder and loop.folder != "/")
    return next((folder for folder in folders if all(file.startswith(folder) for file in files)), None)


def _possible_roots(before: set[str], after: set[str]) -> Iterator[tuple[str, str]]:
    """For each pair of files of one name, what is left of their paths without the ending that they share."""
    by_name = defaultdict(list)
    for file in sorted(after):
        by_name[file.rpartition("/")[2]].append(file)
    for file in before:
        for other in by_name[file.rpartition("/")[2]][:_MAX_NAMESAKES]:
            first, second = file.split("/"), other.split("/")
            while first and second and first[-1] == second[-1]:
                del first[-1], second[-1]
            yield "/".join([*first, ""]), "/".join([*second, ""])
