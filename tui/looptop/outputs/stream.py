"""A line for each stall, finding and notice as it happens, for runs without the dashboard."""

from collections import Counter, deque
from collections.abc import Iterator

from looptop.formatting import count
from looptop.model.findings.finding import at_site, in_route
from looptop.model.news import FindingNews, News, NoticeNews, StallNews, WithdrawnNews
from looptop.outputs.text import stall_line

_MAX_WAITING = 200


class Stream:
    """`put` is for the model, on any thread. It never waits for the terminal."""

    def __init__(self) -> None:
        self._waiting: deque[News] = deque()
        self._skipped: Counter[int] = Counter()  # stalls, by PID

    def put(self, news: News) -> None:
        if isinstance(news, StallNews) and news.stall.in_worker:
            return
        if isinstance(news, StallNews) and len(self._waiting) >= _MAX_WAITING:
            self._skipped[news.pid] += news.judged
        else:
            self._waiting.append(news)

    def take_lines(self) -> Iterator[str]:
        for _ in range(len(self._waiting)):
            match news := self._waiting.popleft():
                case StallNews():
                    yield stall_line(news.stall, news.pid)
                case NoticeNews():
                    yield news.text
                case WithdrawnNews():
                    where = f"{at_site(news.finding.site)}{in_route(news.finding.route)}"
                    yield f"withdrawn (pid {news.pid}): the request that stood{where} was only slow, and ended ok."
                case FindingNews() if not news.finding.repeats_stalls:
                    yield f"{news.finding.rule} (pid {news.pid}): {news.finding.text}"
        skipped, self._skipped = self._skipped, Counter()
        for pid, stalls in (+skipped).items():
            yield f"{count(stalls, 'more stall')} in pid {pid}, too many to list"
