"""What to do about a stall: by its cause, or by the well-known blocker in it."""

import re
from typing import NamedTuple

from looptop.model.events import Excerpt
from looptop.model.snapshot import Cause, Origin, Place

_BY_CAUSE = {
    Cause.CPU: "Split the work into chunks with an await between them, or move it to a process pool.",
    Cause.BLOCKING_CALL: "Use the async form of this call, or move it to a thread with await asyncio.to_thread(…).",
    Cause.GC: "Keep fewer objects alive, call gc.freeze() after start-up, or raise gc.set_threshold().",
    Cause.GIL: "A thread cannot compute beside the loop while it holds the GIL: move this work to a process pool.",
    Cause.SATURATION: "No one line is at fault: run more processes, or limit concurrency with an asyncio.Semaphore.",
    Cause.STARVED: "The program is not at fault: look at what else runs on the host, and at the CPU quota.",
    Cause.SUSPENDED: "Nothing to fix: this time is left out of lag, ELU and health.",
    Cause.UNKNOWN: "The evidence does not say why. See whether it happens again, and what else the host is doing.",
}


class _Blocker(NamedTuple):
    """C functions have no frame, so a blocker is known by a library in the stack or by the blamed line's text."""

    advice: str
    in_path: str = "(?!)"
    in_line: str = "(?!)"
    needs_import: str | None = None
    only: Cause | None = None


_BLOCKERS = [
    _Blocker(
        "requests is synchronous: use httpx.AsyncClient or aiohttp, or await asyncio.to_thread(…).",
        in_path=r"/requests/",
    ),
    _Blocker(
        "This HTTP client is synchronous: use httpx.AsyncClient or aiohttp, or await asyncio.to_thread(…).",
        in_path=r"/urllib3/|/urllib/request\.py|/http/client\.py|/httpcore/_sync/",
    ),
    _Blocker(
        "subprocess waits for the child: use await asyncio.create_subprocess_exec(…).",
        in_path=r"/python[\d.t]+/subprocess\.py",
        in_line=r"\bos\.(system|waitpid)\(",
    ),
    _Blocker(
        "Name lookups wait for DNS: use await loop.getaddrinfo(…).",
        in_path=r"/socket\.py:getaddrinfo",
        in_line=r"\b(getaddrinfo|gethostbyname(_ex)?|gethostbyaddr)\(",
    ),
    _Blocker(
        "Password hashing is slow on purpose, and lets go of the GIL: use await asyncio.to_thread(…).",
        in_path=r"/(bcrypt|argon2|passlib|pwdlib)/|/auth/hashers\.py|/werkzeug/security\.py",
        in_line=r"\b(pbkdf2_hmac|scrypt|hashpw|checkpw)\(",
    ),
    _Blocker(
        "Django's ORM is synchronous here: use its async methods (aget, acount, async for) or sync_to_async.",
        in_path=r"/django/db/",
    ),
    _Blocker(
        "This SQLAlchemy engine is synchronous: use create_async_engine, or await asyncio.to_thread(…).",
        in_path=r"/sqlalchemy/engine/default\.py:do_",
    ),
    _Blocker(
        "sqlite3 is synchronous: use aiosqlite, or run the query with await asyncio.to_thread(…).",
        in_line=r"\.(execute(many|script)?|fetch(all|one|many)|commit)\(|\bsqlite3\.",
        needs_import="sqlite3",
    ),
    _Blocker(
        "Big JSON holds the GIL, so a thread will not help: limit its size, take it in pieces (JSON Lines, ijson), "
        "or use a process pool.",
        in_path=r"/json/(__init__|decoder|encoder)\.py",
        in_line=r"\b(or|u)?json\.(loads?|dumps?)\(",
        only=Cause.CPU,
    ),
    _Blocker(
        "A regular expression holds the GIL, and may backtrack without end: remove nested repeats such as (a+)+, "
        "and limit the input's length.",
        in_path=r"/re/__init__\.py|/python[\d.]+/re\.py",
        in_line=r"\.(match|fullmatch|search|findall|finditer|subn?)\(",
        needs_import="re",
        only=Cause.CPU,
    ),
    _Blocker(
        "time.sleep stops the whole loop: use await asyncio.sleep(…).",
        in_line=r"\btime\.sleep\(|(?<![\w.])(?<!await )sleep\(",
        only=Cause.BLOCKING_CALL,
    ),
    _Blocker(
        "File I/O waits for the disk: use await asyncio.to_thread(…), or read in pieces with anyio or aiofiles.",
        in_path=r"/pathlib[\w/]*\.py|/shutil\.py",
        in_line=r"(?<![\w.])open\(|\.(read|readlines?|read_text|read_bytes|write_text|write_bytes|fsync)\(",
    ),
    _Blocker(
        "This waits for another thread: await asyncio.wrap_future(…), or use asyncio's own locks and queues.",
        in_path=r"/threading\.py:(wait|join|_wait_for_tstate_lock)|/queue\.py:(get|put)",
    ),
    _Blocker(
        "pandas computes on the loop: move this step to a process pool, or work through the rows in chunks.",
        in_path=r"/pandas/",
        only=Cause.CPU,
    ),
]


def advise(cause: Cause, stack: tuple[Place, ...], site: Place | None, excerpt: Excerpt | None) -> str:
    if site is not None and cause in (Cause.CPU, Cause.BLOCKING_CALL):
        called = [f"{p.file}:{p.function}" for p in stack[: stack.index(site) + 1] if p.origin is not Origin.APP]
        fitting = [blocker for blocker in _BLOCKERS if blocker.only in (None, cause)]
        for blocker in fitting:
            if any(re.search(blocker.in_path, frame) for frame in called):
                return blocker.advice
        # The line's text tells only of a call that has no frame of its own.
        for blocker in fitting if excerpt and stack[0] == site else ():
            if _is_called_on_line(blocker, excerpt):
                return blocker.advice
    return _BY_CAUSE[cause]


def _is_called_on_line(blocker: _Blocker, excerpt: Excerpt | None) -> bool:
    if excerpt is None or blocker.needs_import not in (None, *excerpt.imports):
        return False
    return re.search(blocker.in_line, excerpt.text.partition("  #")[0]) is not None
