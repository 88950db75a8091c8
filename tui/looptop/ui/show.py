from collections.abc import Callable

from looptop.monitor import Feed
from looptop.target import Target
from looptop.ui.app import Dashboard, run_dashboard
from looptop.ui.lab.dashboard import LabDashboard
from looptop.ui.lab.tour import TourDashboard


def dashboard_for(monitor: Feed, target: Target, time_to_leave: Callable[[], bool] = lambda: False) -> Dashboard:
    kind = TourDashboard if target.opens_with_tour else LabDashboard if target.lab else Dashboard
    return kind(monitor, target, time_to_leave)


def show_dashboard(monitor: Feed, target: Target, time_to_leave: Callable[[], bool]) -> None:
    run_dashboard(dashboard_for(monitor, target, time_to_leave))
