from textual.app import ComposeResult
from textual.containers import Horizontal

from looptop.model.snapshot import Run
from looptop.ui.screens.tab import Tab
from looptop.ui.widgets.elu_gauge import EluGauge
from looptop.ui.widgets.heartbeats import Heartbeats
from looptop.ui.widgets.lag_gauge import LagGauge
from looptop.ui.widgets.lag_histogram import LagHistogram
from looptop.ui.widgets.lag_timeline import LagTimeline
from looptop.ui.widgets.process_figures import ProcessFigures
from looptop.ui.widgets.runs import Runs
from looptop.ui.widgets.trouble import Trouble


class LiveTab(Tab):
    def __init__(self, has_scenarios: bool) -> None:
        super().__init__()
        self._runs = Runs(classes="box below") if has_scenarios else None

    @property
    def chosen_run(self) -> Run | None:
        return self._runs.chosen if self._runs else None

    def compose(self) -> ComposeResult:
        yield Horizontal(LagTimeline(classes="box"), LagHistogram(classes="box"), id="charts")
        gauges = (kind(classes="box") for kind in (LagGauge, EluGauge, Heartbeats, ProcessFigures))
        yield Horizontal(*gauges, id="gauges")
        yield self._runs or Trouble(classes="box below")

    def go_back(self) -> bool:
        if self._runs is None or self._runs.chosen is None:
            return False
        self._runs.forget_choice()
        return True
