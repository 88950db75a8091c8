"""The report files of one command."""

import os
from collections.abc import Iterable
from pathlib import Path

from looptop.errors import LooptopError
from looptop.model.report.view import Report
from looptop.outputs.report_file import ReportFile


def real_path(path: Path) -> str:
    return os.path.realpath(os.path.expanduser(path))


class Reports:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._files = [ReportFile(path) for path in {real_path(path): path for path in paths}.values()]
        self.remarks: list[str] = []
        self.has_failed = False

    def write(self, report: Report) -> None:
        """One that fails does not cost the others."""
        for file in self._files:
            try:
                self.remarks += filter(None, [file.write(report)])
            except LooptopError as error:
                self.remarks.append(str(error))
                self.has_failed = True
