"""What bare `looptop` does."""

from looptop.cli.importing import importing
from looptop.processes.candidate import Access, Candidate


def pick() -> list[str] | None:
    """The command line for what the user chose."""
    with importing():
        from looptop.processes.discovery import list_candidates
        from looptop.ui.picker import Picker

    choice = Picker(list_candidates).run()
    if isinstance(choice, Candidate):
        # If it has workers, `attach` asks before it injects, since the user chose only this one process.
        has_consented = choice.access is Access.INJECTABLE and not choice.workers
        return ["attach", str(choice.pid), *(["--inject"] if has_consented else [])]
    return ["demo"] if choice else None
