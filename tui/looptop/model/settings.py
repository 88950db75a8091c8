from typing import Annotated

from msgspec import Meta, Struct

from looptop.wire.messages import Level, Ms

DetailLevel = Level


class Settings(Struct, frozen=True):
    threshold_ms: Annotated[float, Meta(gt=0, le=1e13)] = 50.0
    warmup_ms: Ms = 0.0
    app_roots: tuple[str, ...] = ()
    detail: DetailLevel = "auto"
    stuck_ms: Ms = 10_000.0
