"""The process's memory keeps growing."""

from collections.abc import Iterator

from looptop.formatting import byte_size, byte_trend, duration, megabytes
from looptop.model.findings.finding import Facts, Finding, at_site, in_route
from looptop.model.memory.view import Growing
from looptop.model.waits.view import Wait

_LEAST_EXPLAINED = 0.25  # a write buffer explains memory's growth only if it accounts for this share of it
_LARGEST_ITEM = 16 * 2**20  # the most bytes that one leaked thing, or one item in a queue, is assumed to hold


def find(facts: Facts) -> Iterator[Finding]:
    if facts.memory and (growing := facts.memory.growing):
        sizes = f"from {megabytes(growing.before)} to {megabytes(growing.after)} in {duration(growing.span)}"
        grew = f"Memory grew by {byte_size(growing.per_second)} a second"
        what = f"{grew}, {sizes}{_time_left(growing)}"
        waits = (wait for wait, is_open in facts.all_waits() if is_open or not growing.is_open)
        if wait := next((each for each in waits if _could_explain(each, growing)), None):
            where = f"{at_site(wait.site)}{in_route(next(iter(wait.routes), None))}"
            text = f"{what}. The {wait.trouble}{where} probably explains it: fix that first."
        else:
            text = f"{what}. No leak or backlog that looptop sees explains it: {facts.remedies.profiler}."
        left = f", {duration(growing.limit.left_ms)} to its limit" if growing.limit else ""
        brief = what, f"{byte_trend(growing.per_second)}{left}" if left else grew
        yield Finding(text, is_open=growing.is_open, tab="Waits" if wait else "Live", brief=brief)


def _time_left(growing: Growing) -> str:
    if (limit := growing.limit) is None:
        return ""
    return f", with {duration(limit.left_ms)} left to its {limit.of} limit of {megabytes(limit.size)}"


def _could_explain(wait: Wait, growing: Growing) -> bool:
    """Whether this leak or backlog grows fast enough to explain the growth. Only a buffer's size is known in bytes."""
    if wait.trouble not in ("backlog", "leak") or not wait.growth:
        return False
    if wait.kind == "buffer":
        return wait.growth * wait.count >= growing.per_second * _LEAST_EXPLAINED
    return wait.growth * _LARGEST_ITEM >= growing.per_second
