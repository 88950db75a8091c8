from msgspec import Struct


class Settings(Struct, frozen=True):
    threshold_ms: float = 50
    warmup_ms: float = 0
    app_roots: tuple[str, ...] = ()
