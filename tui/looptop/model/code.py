"""What is known of one process's code: whose each file is, which line of a stack to blame, and its source."""

from collections.abc import Iterable

from looptop.model.events import Excerpt
from looptop.model.languages import language_named
from looptop.model.snapshot import Origin, Place
from looptop.wire.messages import Frame, Hello, Loop

_MAX_EXCERPTS = 256


def choose_site(stack: tuple[Place, ...]) -> Place | None:
    """The innermost frame of the user's own code; failing that of a library; failing that the innermost."""
    return next((place for origin in Origin for place in stack if place.origin is origin), None)


def above_base(stack: tuple[Frame, ...], loop: Loop) -> tuple[Frame, ...]:
    """Cut a thread's whole stack down to what the loop has called. A greenlet's stack has no base to cut."""
    if loop.base and 0 < loop.depth <= len(stack):
        found = stack[-loop.depth]
        if (found.file, found.function) == (loop.base.file, loop.base.function):
            return stack[: -loop.depth]
    return stack


class Code:
    def __init__(self, hello: Hello, app_roots: tuple[str, ...]) -> None:
        self.language = language_named(hello.language)
        self.learn_roots(hello)
        self._app_roots = [_as_prefix(root) for root in app_roots]
        self._excerpts: dict[tuple[str, int], Excerpt] = {}
        self.unread: set[tuple[str, int]] = set()

    def learn_roots(self, hello: Hello) -> None:
        self._agent_root = _as_prefix(hello.agent_root)
        self._runtime_root = _as_prefix(hello.runtime_root)

    def places(self, stack: Iterable[Frame]) -> tuple[Place, ...]:
        """A stack without the agent's frames, nor anything that the agent called."""
        places: list[Place] = []
        for frame in stack:
            if frame.file.startswith(self._agent_root):
                places.clear()
            else:
                places.append(Place(frame.file, frame.line, frame.function, self._origin(frame.file)))
        return tuple(places)

    def callback(self, stack: Iterable[Frame]) -> tuple[Place, ...]:
        """The running callback's part of a loop's stack. It is empty when the loop is in its own machinery."""
        return self.language.callback(self.places(stack))

    def want_source(self, place: Place | None) -> None:
        if place and (place.file, place.line) not in self._excerpts and len(self.unread) < _MAX_EXCERPTS:
            self.unread.add((place.file, place.line))

    def learn(self, excerpt: Excerpt) -> None:
        self.unread.discard((excerpt.file, excerpt.line))
        self._excerpts[excerpt.file, excerpt.line] = excerpt
        if len(self._excerpts) > _MAX_EXCERPTS:
            del self._excerpts[next(iter(self._excerpts))]

    def excerpt(self, place: Place | None) -> Excerpt | None:
        return self._excerpts.get((place.file, place.line)) if place else None

    def _origin(self, file: str) -> Origin:
        # An app root may lie inside site-packages, and may also have a virtual environment inside it.
        if any(file.startswith(root) and not self._is_installed(file[len(root) - 1 :]) for root in self._app_roots):
            return Origin.APP
        if self._is_installed(file):
            return Origin.LIBRARY
        if file.startswith((self._runtime_root, self.language.built_in)):
            return Origin.RUNTIME
        # Generated code has no file to open, so a caller that has one is the better line. Cython's paths are relative.
        return Origin.LIBRARY if self._app_roots or not file.startswith("/") else Origin.APP

    def _is_installed(self, file: str) -> bool:
        return any(marker in file for marker in self.language.installed)


def _as_prefix(folder: str) -> str:
    return folder.rstrip("/") + "/" if folder else "\0"
