"""The base of jobs and RPCs. Their adapter gives them their names, and HTTP routers cannot rename them."""

from collections.abc import Hashable

from looptop_agent.request import FAILED, Request

LONGEST_NAME = 200


class NamedRequest(Request):
    """Without a subclass it is a job, which fails if it raises."""

    def __init__(self, source: object, weight: int, name: str) -> None:
        super().__init__(source, weight)
        self.routed = name[:LONGEST_NAME]

    def route(self) -> str | None:
        return None if self.source is None else self.name()

    def name(self) -> str | None:
        return self.routed

    def answer_begun(self) -> bool:
        return False

    def conclude(self, result: object, error: BaseException | None) -> Hashable:
        self.is_answered = True
        if error is not None:
            self.outcome = FAILED
        return None

    def route_to(self, *_: object) -> None:
        """Ignores the template. One is offered if the handler calls a web app within the process."""

    route_by = route_to
