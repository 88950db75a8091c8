from collections.abc import Callable

from looptop.errors import DashboardError
from looptop.monitor import Feed
from looptop.target import Target
from looptop.ui.app import Dashboard
from looptop.ui.lab.dashboard import LabDashboard
from looptop.ui.lab.tour import TourDashboard
from looptop.ui.supervisor import describe_failure, supervise


def dashboard_for(monitor: Feed, target: Target, time_to_leave: Callable[[], bool] = lambda: False) -> Dashboard:
    kind = TourDashboard if target.opens_with_tour else LabDashboard if target.lab else Dashboard
    return kind(monitor, target, time_to_leave)


def show_dashboard(monitor: Feed, target: Target, time_to_leave: Callable[[], bool]) -> None:
    try:
        dashboard = dashboard_for(monitor, target, time_to_leave)
    except Exception as error:
        raise DashboardError(describe_failure(error)) from None
    supervise(dashboard, time_to_leave)
