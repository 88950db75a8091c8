from rich.segment import Segment
from rich.style import Style

from looptop.model.snapshot import LoopSnapshot
from looptop.ui.palette import Palette
from looptop.ui.rows import Row, join
from looptop.ui.view import View
from looptop.ui.widgets.panel import Panel
from looptop.wire.messages import Counters, Pool
from looptop.words import UNKNOWN, duration, megabytes, percent, printable

_LONG_WAIT_MS = 50


class ProcessFigures(Panel):
    """What lag does not show."""

    EVERY_MS = 500

    def draw(self, view: View, width: int, height: int) -> list[Row]:
        loop = view.loop
        self.caption("Process", f"{loop.events_dropped:,} events dropped" if loop and loop.events_dropped else "")
        if loop is None:
            return []
        palette, roomy = view.palette, height >= 5
        process, counters = loop.process, loop.counters
        usage = [
            _figure("CPU", percent(process.cpu if process else None), palette),
            _figure("RSS", megabytes(process.rss_bytes if process else None), palette),
        ]
        if counters and counters.heap:
            usage.append(_figure("heap", megabytes(counters.heap.used), palette))
        counts = [
            _pending_work(counters, palette),
            _figure(
                "connections" if width >= 30 else "conns", _number(process.connections if process else None), palette
            ),
            _figure("threads", _number(process.threads if process else None), palette),
        ]
        pools = sorted(counters.pools if counters else (), key=lambda pool: (-(pool.queued or 0), -(pool.busy or 0)))
        pool_figures = [_pool(pool, palette, roomy) for pool in pools]
        if roomy:
            no_pool = [_figure("thread pools", "unused" if counters else UNKNOWN, palette)]
            return [
                join(usage, width),
                join(counts, width),
                _collections(loop, palette, roomy),
                *(pool_figures or no_pool),
            ]
        return [
            join(usage, width),
            join(counts, width),
            join([*pool_figures, _collections(loop, palette, roomy)], width),
        ]


def _number(value: int | None) -> str:
    return UNKNOWN if value is None else f"{value:,}"


def _figure(name: str, value: str, palette: Palette, style: Style | None = None) -> Row:
    return [Segment(f"{name} ", palette.muted), Segment(value, style or palette.strong)]


def _pending_work(counters: Counters | None, palette: Palette) -> Row:
    if counters and counters.handles is not None:
        return _figure("handles", _number(counters.handles), palette)
    return _figure("tasks", _number(counters.tasks if counters else None), palette)


def _pool(pool: Pool, palette: Palette, roomy: bool) -> Row:
    if pool.busy is None and pool.queued is None:  # only its wait can be measured
        style = palette.warn + palette.strong if pool.waiting >= _LONG_WAIT_MS else None
        return _figure(f"{printable(pool.name)} pool wait" if roomy else "pool", duration(pool.waiting), palette, style)
    usage = f"{_number(pool.busy)}/{_number(pool.size)}" + (" busy" if roomy else "")
    queue = f", {pool.queued:,} queued" if pool.queued else ""
    return _figure(printable(pool.name), usage + queue, palette, palette.warn + palette.strong if queue else None)


def _collections(loop: LoopSnapshot, palette: Palette, roomy: bool) -> Row:
    gc = loop.counters and loop.counters.gc
    if not gc:
        return _figure("GC", UNKNOWN, palette)
    total = f"{duration(gc.total)}, " if roomy else ""
    return _figure("GC", f"{gc.count:,}×" + (f" {total}max {duration(gc.longest)}" if gc.count else ""), palette)
