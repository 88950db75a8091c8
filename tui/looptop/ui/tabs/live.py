from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from looptop.model.lab.view import Run
from looptop.ui.keys import Key, bind
from looptop.ui.tabs.tab import Tab
from looptop.ui.view import View
from looptop.ui.widgets.elu_gauge import EluGauge
from looptop.ui.widgets.findings import Findings
from looptop.ui.widgets.heartbeats import Heartbeats
from looptop.ui.widgets.lag_gauge import LagGauge
from looptop.ui.widgets.lag_histogram import LagHistogram
from looptop.ui.widgets.lag_timeline import LagTimeline
from looptop.ui.widgets.load_strip import LoadStrip
from looptop.ui.widgets.process_figures import ProcessFigures
from looptop.ui.widgets.run_findings import RunFindings
from looptop.ui.widgets.runs import Runs


class LiveTab(Tab, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [bind("enter", "app.evidence")]

    def __init__(self, is_demo: bool) -> None:
        super().__init__()
        self._is_demo = is_demo
        self._runs, self._findings = Runs(classes="box below"), Findings(classes="box below")
        self._show_runs(is_demo)

    @property
    def chosen_run(self) -> Run | None:
        return self._runs.chosen

    def compose(self) -> ComposeResult:
        yield Horizontal(LagTimeline(classes="box"), LagHistogram(classes="box"), id="charts")
        gauges = (kind(classes="box") for kind in (LagGauge, EluGauge, Heartbeats, ProcessFigures))
        yield Horizontal(*gauges, id="gauges")
        yield from (LoadStrip(), RunFindings(classes="box -away"), self._runs, self._findings)

    def show(self, view: View, at_once: bool) -> None:
        self._show_runs(self._is_demo or bool(view.snapshot.runs))
        super().show(view, at_once)

    def keys(self, loops: int) -> tuple[Key, ...]:
        return Key("z", "Zoom", "zoom"), Key("h", "Span", "whole_run"), Key("B", "Before", "mark_before")

    def enter(self) -> None:
        self.screen.set_focus(self if self._runs.has_class("-away") else self._runs)

    def go_back(self) -> bool:
        if self._runs.chosen is None:
            return False
        self._runs.forget_choice()
        return True

    def _show_runs(self, wanted: bool) -> None:
        self._runs.set_class(not wanted, "-away")
        self._findings.set_class(wanted, "-away")
