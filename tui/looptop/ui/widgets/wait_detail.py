from rich.console import RenderableType
from rich.text import Text

from looptop.formatting import count, duration, printable
from looptop.model.findings.finding import in_route
from looptop.model.waits.view import Holder, Wait
from looptop.model.waits.words import members, speed
from looptop.ui.view import View
from looptop.ui.widgets.code import facts_table, location, stack_lines, with_source
from looptop.ui.widgets.detail import Detail

# By kind: the label of its figures, and the title of its stack.
_LABELS = {
    "queue": ("Holds", "Fed by"),
    "buffer": ("Holds", "Fed by"),
    "dead": ("Dead", "Raised at"),
    "thread": ("Waiting", "Stack"),
}


class WaitDetail(Detail[Wait]):
    """The longest waiter of a group: its await chain and source, what awaits it, and who holds what it waits for."""

    def describe(self, item: Wait, view: View) -> RenderableType:
        palette, facts = view.palette, facts_table(view.palette)
        if item.site:
            facts.add_row("Site", Text(location(item.site), palette.accent))
        label, stack_title = _LABELS.get(item.kind, ("Waiting", "Await chain"))
        facts.add_row(label, Text(_members(item)))
        if item.routes:
            facts.add_row("Routes", Text(printable(", ".join(item.routes))))
        if item.is_lock and not item.holders:
            facts.add_row("Held by", Text("no task" if item.holders == () else "unknown", palette.warn))
        for holder in item.holders or ():
            excerpt = view.snapshot.excerpt(holder.site)
            source = f"  {printable(excerpt.text.strip())}" if excerpt else "", palette.muted
            facts.add_row("Held by", Text.assemble(_who(holder, item), (holder.site.short, palette.accent), source))
        found = (each for loop in view.loops for each in loop.findings if each.rule == item.trouble)
        if finding := next((each for each in found if each.site == item.site), None):
            facts.add_row("Advice", Text(_capitalized(finding.text.rpartition(": ")[2]), palette.good))
        rest = [
            *stack_lines(item.stack, item.site, palette, stack_title),
            *stack_lines(item.awaited_by, None, palette, "Awaited by"),
            *stack_lines(item.made, item.site, palette, "Made by"),
        ]
        return with_source(facts, view.snapshot.excerpt(item.site), rest, self.size, palette)


def _members(wait: Wait) -> str:
    what = members(wait.kind, wait.on, wait.count, wait.size, wait.port)
    if wait.size is not None:
        return what + speed(wait)
    task = f" (task {printable(wait.task)})" if wait.task else ""
    return (
        f"{what}; the first{task} {wait.age} ago"
        if wait.kind == "dead"
        else f"{what}; the longest{task} for {wait.age}"
    )


def _who(holder: Holder, wait: Wait) -> str:
    """A task's stack is where it is now. Node.js has no tasks, so there it is where the connection was taken."""
    length = f" for {duration(holder.held)}" if holder.held else ""
    if wait.kind == "task":
        return f"{count(holder.count, 'task')}{in_route(holder.route)}{length}, now at "
    ended = ", past the end of the request" if holder.request_ended else ""
    return f"{count(holder.count, 'holder')}{in_route(holder.route)}{length}{ended}, taken at "


def _capitalized(sentence: str) -> str:
    """Unlike str.capitalize, it keeps the capitals of names such as TaskGroup."""
    return sentence[:1].upper() + sentence[1:]
