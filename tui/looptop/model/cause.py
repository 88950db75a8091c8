from enum import StrEnum


class Cause(StrEnum):
    """Why a loop stalled."""

    CPU = "cpu"
    BLOCKING_CALL = "blocking-call"
    GC = "gc"
    GIL = "gil"
    MICROTASKS = "microtasks"
    SATURATION = "saturation"
    STARVED = "starved"
    SUSPENDED = "suspended"
    UNKNOWN = "unknown"
