"""The dashboard: its keys, its tabs, and the timer that hands them a new view."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen
from textual.types import CSSPathType

from looptop.errors import LooptopError
from looptop.formatting import printable
from looptop.model.snapshot import LoopSnapshot, Snapshot
from looptop.monitor import Feed
from looptop.target import Target
from looptop.ui.base_app import BaseApp
from looptop.ui.dialogs.confirm import ConfirmScreen
from looptop.ui.dialogs.help import HelpScreen
from looptop.ui.headline import headline
from looptop.ui.key_repeat import KeyRepeat
from looptop.ui.keys import Controls, bind, live_controls
from looptop.ui.palette import DARK, LIGHT
from looptop.ui.snapshots import SnapshotCache
from looptop.ui.tabs.live import LiveTab
from looptop.ui.tabs.output import OutputTab
from looptop.ui.tabs.processes import ProcessesTab
from looptop.ui.tabs.routes import RoutesTab
from looptop.ui.tabs.stalls import StallsTab
from looptop.ui.tabs.tab import Tab
from looptop.ui.tabs.top import TopTab
from looptop.ui.tabs.waits import WaitsTab
from looptop.ui.view import View
from looptop.ui.widgets.banner import Banner
from looptop.ui.widgets.before_strip import BeforeStrip
from looptop.ui.widgets.key_bar import KeyBar
from looptop.ui.widgets.title_bar import TitleBar

_FRAME_S = 0.1
_CALM_FRAME_S = 0.25
_LINE_KNOWN_MS = 500
_SPANS_S = (60, 30, 15)


class Dashboard(BaseApp[None]):
    TITLE = "looptop"
    CSS_PATH: ClassVar[CSSPathType] = "dashboard.tcss"
    AUTO_FOCUS = None  # each tab sets the focus, and every move of it styles all of a tab's widgets again
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-tiny"), (20, "-short"), (34, "-tall"), (52, "-towering")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("q", "quit"),
        bind("ctrl+c", "quit", priority=True),
        bind("question_mark,f1", "help"),
        bind("escape", "back"),
        bind("space", "pause"),
        bind("r", "reset"),
        bind("v,ctrl+s", "save"),
        bind("t", "switch_theme"),
        bind("z", "zoom"),
        bind("h", "whole_run"),
        bind("a", "all_loops"),
        bind("B", "mark_before"),
        bind("n", "next_loop(1)"),
        bind("p", "next_loop(-1)"),
        *(bind(str(number), f"tab({number})") for number in range(1, 10)),
    ]

    def __init__(self, monitor: Feed, target: Target, time_to_leave: Callable[[], bool] = lambda: False) -> None:
        super().__init__()
        self._monitor, self._target, self._time_to_leave = monitor, target, time_to_leave
        self._snapshots = SnapshotCache(monitor)
        self._live = LiveTab(is_demo=bool(target.lab and target.lab.is_demo))
        self._tabs: dict[str, Tab] = {"Live": self._live, "Stalls": StallsTab()}
        self._tabs |= {"Top": TopTab(), "Routes": RoutesTab(), "Waits": WaitsTab()}
        self._tabs |= {**self.more_tabs(), "Processes": ProcessesTab()}
        if target.output:
            self._tabs["Output"] = OutputTab(target.output)
        self._tab = "Live"
        self._bars = TitleBar(), Banner(), BeforeStrip(), KeyBar()
        self._palette = DARK
        self._span_s = _SPANS_S[0]
        self._whole_run, self._all_loops = False, True
        self._before: Snapshot | None = None
        self._loop_id: str | None = None
        self._loop_was_chosen = False
        self._frozen: tuple[Snapshot, str | None] | None = None
        self._key_repeat = KeyRepeat()
        self._notices_shown: set[str] = set()
        self._calm_frame = 0.0
        self._quit_dialog: ConfirmScreen | None = None
        for palette in (DARK, LIGHT):
            self.register_theme(palette.theme)
        self.theme = DARK.theme.name
        self.view = self._make_view()

    def compose(self) -> ComposeResult:
        *above, keys = self._bars
        yield from (*above, self._live, keys)

    def on_mount(self) -> None:
        self._live.enter()
        self._show()
        self.set_interval(_FRAME_S, self._next_frame)

    def more_tabs(self) -> dict[str, Tab]:
        return {}

    def controls(self) -> Controls:
        return live_controls(paused=self._frozen is not None)

    def on_row_list_moved(self) -> None:
        self._show()

    async def action_quit(self) -> None:
        question = self._target.quit_question
        # A second Ctrl+C is a yes.
        if question is None or self._target.ending() or self.screen is self._quit_dialog:
            self.exit()
        else:
            self._quit_dialog = ConfirmScreen(question)
            self.push_screen(self._quit_dialog, lambda yes: self.exit() if yes else None)

    def action_help(self) -> None:
        self.push_screen(HelpScreen(self.view))

    async def action_back(self) -> None:
        if not self._tabs[self._tab].go_back():
            await self.action_tab(1)
        self._show()

    async def action_tab(self, number: int) -> None:
        if number > len(self._tabs) or isinstance(self.screen, ModalScreen):
            return
        self._tabs[self._tab].display = False
        self._tab, tab = list(self._tabs.items())[number - 1]
        tab.display = True
        if tab.parent is None:  # a tab is mounted when it is first opened, so that the first frame is quick
            await self.mount(tab, after=self._live)
        tab.enter()
        self._monitor.ask_for_detail(tab.FEATURES)
        self._show()
        self.call_after_refresh(self._show)

    async def action_open_tab(self, name: str) -> None:
        await self.action_tab(list(self._tabs).index(name) + 1)

    async def action_evidence(self) -> None:
        lead = headline(self.view)
        if lead.loop and lead.tab:
            self._loop_id = lead.loop.id
            await self.action_open_tab(lead.tab)
            self._tabs[lead.tab].open_evidence(lead)

    def action_all_loops(self) -> None:
        self._all_loops = not self._all_loops
        self._show()

    def action_mark_before(self) -> None:
        self._before = None if self._before else self.view.snapshot
        self._show()

    def action_press(self, key: str) -> None:
        self.simulate_key("slash" if key == "/" else key)

    def action_pause(self) -> None:
        self._frozen = None if self._frozen else (self.view.snapshot, self.view.ending)
        self._show()

    def action_reset(self) -> None:
        if self._target.ending():
            self.notify("The process has ended, so its last picture is kept.")
            return
        self._monitor.reset()
        self._frozen = None
        self._show()

    def action_save(self) -> None:
        if self._key_repeat.is_held_down("save", time.monotonic()):
            return
        try:
            self._monitor.save(path := Path(time.strftime("looptop-%Y%m%d-%H%M%S.rec")))
        except LooptopError as error:
            self.notify(printable(str(error)), severity="warning", markup=False)
        else:
            self.notify(f"Saved. See it with: looptop replay {path}", markup=False)

    def action_switch_theme(self) -> None:
        self._palette = LIGHT if self._palette is DARK else DARK
        self.theme = self._palette.theme.name
        self._show()

    def action_zoom(self) -> None:
        self._span_s = _SPANS_S[(_SPANS_S.index(self._span_s) + 1) % len(_SPANS_S)]
        self._show()

    def action_whole_run(self) -> None:
        self._whole_run = not self._whole_run
        self._live.go_back()
        self._show()

    async def action_open_loop(self, loop_id: str) -> None:
        self._loop_id, self._loop_was_chosen = loop_id, True
        await self.action_tab(1)

    def action_next_loop(self, step: int) -> None:
        names = [loop.id for loop in self.view.snapshot.loops]
        if self._loop_id in names:
            self._loop_id = names[(names.index(self._loop_id) + step) % len(names)]
            self._loop_was_chosen = True
            self._show()

    def _tell(self, text: str) -> None:
        self.clear_notifications()
        self.notify(printable(text), markup=False, timeout=2)

    def _next_frame(self) -> None:
        if self._time_to_leave():
            self.exit()
        elif self._is_stale():
            self._show(at_once=False)

    def _is_stale(self) -> bool:
        """Whether to draw a frame now.

        A stall's start, its blamed line and its end are drawn at once. Otherwise a few frames a second are enough.
        """
        frame, self._calm_frame = self._calm_frame, time.monotonic() // _CALM_FRAME_S
        shown = [stall for loop in self.view.snapshot.loops if (stall := loop.stalls.current)]
        awaits_line = any(stall.site is None and stall.duration < _LINE_KNOWN_MS for stall in shown)
        return frame != self._calm_frame or awaits_line or self._monitor.has_stall() != bool(shown)

    def _show(self, at_once: bool = True) -> None:
        before, self.view = self.view, self._make_view()
        at_once = at_once or _status(before) != _status(self.view)
        for shown in (*self._bars, self._tabs[self._tab]):
            shown.show(self.view, at_once)
        for notice in self.view.snapshot.notices:
            if notice not in self._notices_shown:
                self._notices_shown.add(notice)
                self.notify(printable(notice), severity="warning", markup=False, timeout=10)

    def _make_view(self) -> View:
        snapshot, ending = self._frozen or (self._snapshots.take(self._loop_id), self._target.ending())
        return View(
            snapshot=snapshot,
            loop=self._choose_loop(snapshot),
            target=self._target,
            palette=self._palette,
            ending=ending,
            paused=self._frozen is not None,
            controls=self.controls(),
            span_s=self._span_s,
            whole_run=self._whole_run,
            chosen_run=self._live.chosen_run,
            tabs=tuple(self._tabs),
            all_loops=self._all_loops,
            before=self._before,
            tab=self._tab,
            tab_keys=self._tabs[self._tab].keys(len(snapshot.loops)),
        )

    def _choose_loop(self, snapshot: Snapshot) -> LoopSnapshot | None:
        """Keeps showing the same loop. If it stops and the user did not choose it, moves to one that still runs."""
        shown = next((loop for loop in snapshot.loops if loop.id == self._loop_id), None)
        if shown is None or (shown.is_at_rest and not self._loop_was_chosen):
            fallback = shown or next(iter(snapshot.loops), None)
            shown = next((loop for loop in snapshot.loops if not loop.is_at_rest), fallback)
        self._loop_id = shown.id if shown else None
        return shown


def _status(view: View) -> object:
    """When any of this changes, every panel is redrawn together."""
    loop = view.loop
    stalled = any(each.stalls.current for each in view.snapshot.loops)
    return (
        view.ending,
        view.snapshot.failure,
        view.starting,
        stalled,
        loop and (loop.id, loop.state, loop.health),
        loop and (loop.profile is None, loop.routes is None, loop.waits is None),
    )
