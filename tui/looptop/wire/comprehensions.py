"""Python gives a comprehension a frame of its own, whose name does not say which function it is written in."""

from collections.abc import Sequence

from looptop.wire.messages import Frame

_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
_STATEMENT_LINES = 3  # a caller that is further away may only consume the generator, and not contain it


def function_names(stack: Sequence[Frame]) -> list[str]:
    """Each frame's name as the agent gives it: a comprehension in `total` is `total.<genexpr>`."""
    names = [frame.function for frame in stack]
    for at in reversed(range(len(stack) - 1)):
        frame, caller, enclosing = stack[at], stack[at + 1], without_comprehension(names[at + 1])
        is_near = caller.file == frame.file and 0 <= frame.line - caller.line <= _STATEMENT_LINES
        if frame.function in _COMPREHENSIONS and is_near and not enclosing.startswith("<"):
            names[at] = f"{enclosing}.{frame.function}"
    return names


def without_comprehension(name: str) -> str:
    enclosing, _, last = name.rpartition(".")
    return enclosing if enclosing and last in _COMPREHENSIONS else name
