"""The tour's story. Captions say where to look; every figure is on the screen, measured."""

from typing import NamedTuple


class Step(NamedTuple):
    title: str
    caption: str
    scenarios: tuple[str, ...] = ()
    tab: str = "Live"
    load: bool = False


STEPS = (
    Step(
        "An idle loop",
        "One thread serves everybody, a callback at a time. looptop sets a timer on it every 10 ms, a heartbeat. "
        "Lag is how late that fires: now, hardly at all.",
    ),
    Step(
        "Blocking",
        "One callback computes and never yields. The heartbeats stop, lag climbs to the length of the whole job, "
        "and the banner names the line.",
        ("blocking",),
    ),
    Step(
        "Everybody waits",
        "The same call, now with requests arriving. They did nothing wrong, yet each waits until the loop is free: "
        "look at their p99.",
        ("blocking",),
        load=True,
    ),
    Step(
        "Chunks",
        "The same work, with a pause after every 10 ms of it. The loop is about as busy (ELU), but timers and "
        "requests get their turn.",
        ("chunked",),
        load=True,
    ),
    Step(
        "A worker",
        "The same work again, handed to a worker. The loop only awaits the answer, so ELU drops and requests "
        "hardly notice.",
        ("worker",),
        load=True,
    ),
    Step(
        "The false yield",
        "Both have an await in their loop. But awaiting something that is already done gives the event loop "
        "no turn, so the first blocks all the same.",
        ("fake-yield", "chunked"),
        "Lab",
    ),
    Step(
        "Waiting is not computing",
        "A synchronous wait uses next to no CPU, so top shows nothing, yet the loop is blocked. Awaited, the same "
        "wait costs nobody anything.",
        ("sync-sleep", "awaited-io"),
        "Lab",
    ),
    Step(
        "The starved pool",
        "Lag is not everything. Slow jobs fill the thread pool, and a tiny file read queues behind them while "
        "lag stays low.",
        ("pool-starvation", "pool-limited"),
        "Lab",
    ),
    Step(
        "Finding the line",
        "Your own service does not say what blocks it. looptop does: here are this tour's stalls by line, each "
        "with its cause, its source and a fix.",
        ("redos",),
        "Stalls",
    ),
    Step(
        "Your turn",
        "Choose any scenario, and press a to run it beside its partner. Then try your own service: "
        "looptop run -- COMMAND, or looptop attach PID.",
        tab="Lab",
    ),
)
