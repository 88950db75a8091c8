import pytest

from looptop.model.code.awaited import Nature, name_awaited
from looptop.model.code.frames import Frame, Origin

OWN = Frame("/srv/app.py", 1, "handler")


def stack(*called):
    """Each is a file and a function, innermost first."""
    frames = [each.split(" ") for each in called]
    return tuple(
        Frame(file, 1, name, Origin.RUNTIME)
        if file.startswith(("node:", "/"))
        else Frame(f"/x/{file}", 1, name, Origin.LIBRARY)
        for file, name in frames
    )


PY, JS = "site-packages/", "node_modules/"
CASES = [
    (
        "AsyncClient.get",
        "other",
        [f"{PY}anyio/_backends/x.py receive", f"{PY}httpx/_client.py get"],
        "HTTP response (httpx)",
        Nature.IO,
    ),
    (
        "DataQueue.read",
        "other",
        [f"{PY}aiohttp/streams.py read", f"{PY}aiohttp/client.py __aenter__"],
        "HTTP response (aiohttp)",
        Nature.IO,
    ),
    ("x", "other", [f"{PY}asyncpg/c.py fetch", f"{PY}sqlalchemy/s.py execute"], "query (asyncpg)", Nature.IO),
    ("x", "other", [f"{PY}httpx/_client.py send", f"{PY}openai/c.py create"], "HTTP response (httpx)", Nature.IO),
    ("x", "other", [f"{PY}httpx/_models.py aiter_lines"], "HTTP response (httpx)", Nature.OTHER),
    (
        "thread",
        "other",
        [f"{PY}asgiref/sync.py __call__", f"{PY}django/db/models/query.py aget"],
        "query (Django)",
        Nature.IO,
    ),
    ("sleep", "sleep", ["/lib/asyncio/tasks.py sleep", f"{PY}httpx/_client.py get"], "sleep", Nature.OTHER),
    ("asyncpg pool", "lock", [], "pool (asyncpg)", Nature.POOL),
    ("Lock", "lock", [], "lock", Nature.OTHER),
    ("Semaphore", "lock", [], "semaphore", Nature.POOL),
    ("CapacityLimiter", "lock", [f"{PY}anyio/to_thread.py run_sync"], "thread pool", Nature.OTHER),
    ("Event.wait", "other", ["/lib/asyncio/locks.py wait"], "event", Nature.OTHER),
    ("Client.ask", "other", ["/lib/asyncio/streams.py read", f"{PY}unheard/c.py ask"], "ask (unheard)", Nature.IO),
    ("Promise", "other", [f"{JS}pg-pool/index.js query"], "query (pg)", Nature.IO),
    ("Promise", "other", [f"{JS}pg/client.js query", f"{JS}knex/runner.js then"], "query (pg)", Nature.IO),
    ("Promise", "other", [f"{JS}tarn/Pool.js acquire", f"{JS}knex/runner.js then"], "pool (tarn)", Nature.POOL),
    ("TCPWRAP", "other", ["node:internal/deps/undici/undici fetch"], "HTTP response (fetch)", Nature.IO),
    ("FSREQPROMISE", "other", ["node:internal/fs/promises readFile"], "file", Nature.IO),
    ("Promise", "other", [], "promise", Nature.OTHER),
    ("WebSocket", "stream", [f"{PY}aiohttp/client_ws.py receive"], "WebSocket", Nature.OTHER),
]


@pytest.mark.parametrize(("on", "category", "called", "words", "nature"), CASES)
def test_the_users_words(on, category, called, words, nature):
    assert name_awaited(on, category, (*stack(*called), OWN)) == (words, nature)


def test_a_servers_own_frames_make_no_client_of_it():
    assert (
        name_awaited("Future", "other", stack(f"{PY}aiohttp/web_protocol.py start")).words != "HTTP response (aiohttp)"
    )
