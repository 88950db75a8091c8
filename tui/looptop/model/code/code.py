"""What is known of one process's code: whose each file is, and the source of the lines that may be blamed."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from looptop.model.code.excerpt import Excerpt, Excerpts
from looptop.model.code.frames import Frame, Origin, Position, Stack, choose_site, own_frame
from looptop.model.code.language import UNKNOWN_LANGUAGE
from looptop.model.code.node import NODE
from looptop.model.code.python import PYTHON
from looptop.wire import messages as wire

_LANGUAGES = {"python": PYTHON, "node": NODE}
_MAX_EXCERPTS = 512
_NO_FOLDER = "\0"  # no path starts with this

# The model keeps thousands of stacks, made of the same few frames. With a copy of each frame and its strings in every
# stack, they would take ten times the memory.
_shared_frame = lru_cache(maxsize=4096)(Frame)


class Code:
    def __init__(self, language: str, app_roots: tuple[str, ...]) -> None:
        self.language = _LANGUAGES.get(language, UNKNOWN_LANGUAGE)
        self._agent_root = self._runtime_root = _NO_FOLDER
        self._app_roots = [_as_prefix(root) for root in app_roots]
        self._excerpts: Excerpts = {}
        self.unread: set[Position] = set()

    def set_roots(self, agent_root: str, runtime_root: str) -> None:
        self._agent_root, self._runtime_root = _as_prefix(agent_root), _as_prefix(runtime_root)

    def frame(self, frame: wire.Frame) -> Frame:
        return _shared_frame(frame.file, frame.line, frame.function, self._origin(frame.file), frame.column)

    def frames(self, stack: Iterable[wire.Frame]) -> Stack:
        """A stack without the agent's frames, and without anything that the agent called for its own work.

        That work uses only the runtime. An agent's frame that calls any other code is a wrapper of the app's call.
        """
        frames: list[Frame] = []
        for frame in stack:
            if not frame.file.startswith(self._agent_root):
                frames.append(self.frame(frame))
            elif all(each.origin is Origin.RUNTIME for each in frames):
                frames.clear()
        return tuple(frames)

    def is_agents(self, stack: Sequence[wire.Frame]) -> bool:
        """Whether the stack belongs to one of the agent's own threads."""
        return bool(stack) and stack[-1].file.startswith(self._agent_root)

    def callback(self, stack: Iterable[wire.Frame]) -> Stack:
        """The running callback's part of a loop's stack. It is empty while the loop runs only its own code."""
        return self.language.callback(self.frames(stack))

    def site(self, stack: Stack) -> Frame | None:
        """The line to blame. During an import, it is the outermost line that began one, preferably the user's."""
        callers = [choose_site(stack[depth:]) for depth in reversed(range(len(stack))) if self._imports(stack[depth])]
        own = next((each for each in callers if each and each.origin is Origin.APP), None) or own_frame(stack)
        return own or next((each for each in callers if each and each.origin is Origin.LIBRARY), choose_site(stack))

    def is_import(self, stack: Stack) -> bool:
        return any(map(self._imports, stack))

    def excerpts(self) -> Excerpts:
        return self._excerpts.copy()

    def want_source(self, frame: Frame | None) -> None:
        if frame and frame.position not in self._excerpts and len(self.unread) < _MAX_EXCERPTS:
            self.unread.add(frame.position)

    def add_excerpt(self, excerpt: Excerpt) -> None:
        self.unread.discard(excerpt.position)
        self._excerpts[excerpt.position] = excerpt
        if len(self._excerpts) > _MAX_EXCERPTS:
            del self._excerpts[next(iter(self._excerpts))]

    def excerpt(self, frame: Frame | None) -> Excerpt | None:
        return self._excerpts.get(frame.position) if frame else None

    def _imports(self, frame: Frame) -> bool:
        return frame.file.startswith(self.language.importer)

    def _origin(self, file: str) -> Origin:
        if any(self._belongs_to(root, file) for root in self._app_roots):
            return Origin.APP
        if self._is_installed(file):
            return Origin.LIBRARY
        if file.startswith((self._runtime_root, *self.language.built_in)):
            return Origin.RUNTIME
        # Generated code has no file to open, so a caller that has one is the better line. Cython's paths are relative.
        return Origin.LIBRARY if self._app_roots or not file.startswith("/") else Origin.APP

    def _belongs_to(self, app_root: str, file: str) -> bool:
        """Whether the file is the app's own by this root.

        A root may lie inside site-packages, and then its files are the app's. It may also contain a virtual
        environment or a whole interpreter, whose files are not.
        """
        if not file.startswith(app_root) or self._is_installed(file[len(app_root) - 1 :]):
            return False
        contains_runtime = len(self._runtime_root) > len(app_root)
        return not (contains_runtime and file.startswith(self._runtime_root))

    def _is_installed(self, file: str) -> bool:
        return any(marker in file for marker in self.language.installed)


def _as_prefix(folder: str) -> str:
    return folder.rstrip("/") + "/" if folder else _NO_FOLDER
