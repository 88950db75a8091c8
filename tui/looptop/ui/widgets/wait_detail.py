from rich.console import RenderableType
from rich.text import Text

from looptop.formatting import count, printable
from looptop.model.findings.finding import in_route
from looptop.model.waits.view import Wait
from looptop.ui.view import View
from looptop.ui.widgets.code import facts_table, location, stack_lines, with_source
from looptop.ui.widgets.detail import Detail


class WaitDetail(Detail[Wait]):
    """The longest waiter of a group: its await chain and source, what awaits it, and who holds what it waits for."""

    def describe(self, item: Wait, view: View) -> RenderableType:
        palette, facts = view.palette, facts_table(view.palette)
        if item.site:
            facts.add_row("Site", Text(location(item.site), palette.accent))
        task = f", which is {printable(item.task)}" if item.task else ""
        facts.add_row(
            "Waiting",
            Text(f"{count(item.count, item.kind)} on {printable(item.on)}; the longest{task}, for {item.age}"),
        )
        if item.routes:
            facts.add_row("Routes", Text(printable(", ".join(item.routes))))
        if item.is_lock and not item.holders:
            facts.add_row("Held by", Text("no task" if item.holders == () else "unknown", palette.warn))
        for holder in item.holders or ():
            excerpt = view.snapshot.excerpt(holder.site)
            who = f"{count(holder.count, 'task')}{in_route(holder.route)}, now at "
            source = f"  {printable(excerpt.text.strip())}" if excerpt else "", palette.muted
            facts.add_row("Held by", Text.assemble(who, (holder.site.short, palette.accent), source))
        found = (each for loop in view.loops for each in loop.findings if each.rule == item.trouble)
        if finding := next((each for each in found if each.site == item.site), None):
            facts.add_row("Advice", Text(finding.text.rpartition(": ")[2].capitalize(), palette.good))
        rest = [
            *stack_lines(item.stack, item.site, palette, "Await chain"),
            *stack_lines(item.awaited_by, None, palette, "Awaited by"),
            *stack_lines(item.made, item.site, palette, "Made by"),
        ]
        return with_source(facts, view.snapshot.excerpt(item.site), rest, self.size, palette)
