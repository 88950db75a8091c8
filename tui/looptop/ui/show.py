from collections.abc import Callable

from looptop.monitor import Feed
from looptop.subject import Subject
from looptop.ui.app import Dashboard, run_dashboard
from looptop.ui.lab.dashboard import LabDashboard
from looptop.ui.lab.tour import TourDashboard


def dashboard_for(monitor: Feed, subject: Subject, time_to_leave: Callable[[], bool] = lambda: False) -> Dashboard:
    kind = TourDashboard if subject.opens_with_tour else LabDashboard if subject.lab else Dashboard
    return kind(monitor, subject, time_to_leave)


def show_dashboard(monitor: Feed, subject: Subject, time_to_leave: Callable[[], bool]) -> None:
    run_dashboard(dashboard_for(monitor, subject, time_to_leave))
