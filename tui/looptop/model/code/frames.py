"""Frames as the model and the screens know them."""

from enum import StrEnum

from msgspec import Struct

from looptop.formatting import printable


class Origin(StrEnum):
    """Whose code a file is, starting with the best to blame."""

    APP = "app"
    LIBRARY = "library"
    RUNTIME = "runtime"


class Frame(Struct, frozen=True):
    file: str
    line: int
    function: str
    origin: Origin

    @property
    def short(self) -> str:
        return printable(f"{self.file.rpartition('/')[2]}:{self.line} in {self.function}")

    @property
    def full(self) -> str:
        return printable(f"{self.file}:{self.line} in {self.function}")


Stack = tuple[Frame, ...]  # innermost first


def choose_site(stack: Stack) -> Frame | None:
    """The innermost frame of the user's own code; failing that of a library; failing that the innermost."""
    return next((frame for origin in Origin for frame in stack if frame.origin is origin), None)
