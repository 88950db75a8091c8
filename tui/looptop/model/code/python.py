"""Python, with asyncio, uvloop, trio or gevent."""

from looptop.model.cause import Cause
from looptop.model.code.frames import Frame, Origin, Stack
from looptop.model.code.language import Blocker, Language, Remedies


def _callback(stack: Stack) -> Stack:
    """Only the outermost frames can be the loop's own. A turn further in is that of a loop which a callback runs."""
    if stack and _is_turn(stack[-1]):
        if len(stack) == 1 or stack[-2].function != "_run":
            return ()
        return stack[:-2] or stack[:-1]  # a callback written in C has only asyncio's frame to show
    own = len(stack)
    while own and _is_scheduler(stack[own - 1]):
        own -= 1
    return stack[:own]  # uvloop's turn has no Python frames


def _is_turn(frame: Frame) -> bool:
    return frame.function == "_run_once" and frame.origin is not Origin.APP


def _finalizer(stack: Stack) -> Stack:
    for depth, frame in enumerate(stack, 1):
        if frame.function == "__del__" or (frame.function == "__call__" and frame.file.endswith("/weakref.py")):
            return stack[:depth]
    # Nothing marks where a plain weakref callback begins, so only the user's own innermost line is certain.
    return stack[:1] if stack and stack[0].origin is Origin.APP else ()


def _is_scheduler(frame: Frame) -> bool:
    return any(part in frame.file for part in ("/trio/_core/", "/gevent/hub.py", "/gevent/_ffi/"))


_ADVICE = {
    Cause.CPU: "Split the work into chunks with an await between them, or move it to a process pool.",
    Cause.BLOCKING_CALL: "Use the async form of this call, or move it to a thread with await asyncio.to_thread(…).",
    Cause.GC: "Keep fewer objects alive, call gc.freeze() after start-up, or raise gc.set_threshold().",
    Cause.GIL: "A thread cannot compute beside the loop while it holds the GIL: move this work to a process pool.",
    Cause.SATURATION: "No one line is at fault: run more processes, or limit concurrency with an asyncio.Semaphore.",
}

_BLOCKERS = (
    Blocker(
        "An import reads and runs files on the loop: import it at start-up instead.",
        in_path=r"^<frozen importlib\._bootstrap>:_find_and_load",
    ),
    Blocker(
        "requests is synchronous: use httpx.AsyncClient or aiohttp, or await asyncio.to_thread(…).",
        in_path=r"/requests/",
    ),
    Blocker(
        "This HTTP client is synchronous: use httpx.AsyncClient or aiohttp, or await asyncio.to_thread(…).",
        in_path=r"/urllib3/|/urllib/request\.py|/http/client\.py|/httpcore/_sync/",
    ),
    Blocker(
        "subprocess waits for the child: use await asyncio.create_subprocess_exec(…).",
        in_path=r"/python[\d.t]+/subprocess\.py",
        in_line=r"\bos\.(system|waitpid)\(",
    ),
    Blocker(
        "Name lookups wait for DNS: use await loop.getaddrinfo(…).",
        in_path=r"/socket\.py:getaddrinfo",
        in_line=r"\b(getaddrinfo|gethostbyname(_ex)?|gethostbyaddr)\(",
    ),
    Blocker(
        "Password hashing is slow on purpose, and lets go of the GIL: use await asyncio.to_thread(…).",
        in_path=r"/(bcrypt|argon2|passlib|pwdlib)/|/auth/hashers\.py|/werkzeug/security\.py",
        in_line=r"\b(pbkdf2_hmac|scrypt|hashpw|checkpw)\(",
    ),
    Blocker(
        "Django's ORM is synchronous here: use its async methods (aget, acount, async for) or sync_to_async.",
        in_path=r"/django/db/",
    ),
    Blocker(
        "This SQLAlchemy engine is synchronous: use create_async_engine, or await asyncio.to_thread(…).",
        in_path=r"/sqlalchemy/engine/default\.py:do_",
    ),
    Blocker(
        "sqlite3 is synchronous: use aiosqlite, or run the query with await asyncio.to_thread(…).",
        in_line=r"\.(execute(many|script)?|fetch(all|one|many)|commit)\(|\bsqlite3\.",
        needs_import="sqlite3",
    ),
    Blocker(
        "FastAPI is converting a large response: return fewer items at a time, or a Response that is already encoded.",
        in_path=r"/fastapi/(encoders\.py|routing\.py:serialize_response)",
        only=Cause.CPU,
    ),
    Blocker(
        "Big JSON holds the GIL, so a thread will not help: limit its size, take it in pieces (JSON Lines, ijson), "
        "or use a process pool.",
        in_path=r"/json/(__init__|decoder|encoder)\.py",
        in_line=r"\b(or|u)?json\.(loads?|dumps?)\(",
        only=Cause.CPU,
    ),
    Blocker(
        "A regular expression holds the GIL, and may backtrack without end: remove nested repeats such as (a+)+, "
        "and limit the input's length.",
        in_path=r"/re/__init__\.py|/python[\d.]+/re\.py",
        in_line=r"\.(match|fullmatch|search|findall|finditer|subn?)\(",
        needs_import="re",
        only=Cause.CPU,
    ),
    Blocker(
        "time.sleep stops the whole loop: use await asyncio.sleep(…).",
        in_line=r"\btime\.sleep\(|(?<![\w.])(?<!await )sleep\(",
        only=Cause.BLOCKING_CALL,
    ),
    Blocker(
        "File I/O waits for the disk: use await asyncio.to_thread(…), or read in pieces with anyio or aiofiles.",
        in_path=r"/pathlib[\w/]*\.py|/shutil\.py",
        in_line=r"(?<![\w.])open\(|\.(read|readlines?|read_text|read_bytes|write_text|write_bytes|fsync)\(",
    ),
    Blocker(
        "This waits for another thread: await asyncio.wrap_future(…), or use asyncio's own locks and queues.",
        in_path=r"/threading\.py:(wait|join|_wait_for_tstate_lock)|/queue\.py:(get|put)",
    ),
    Blocker(
        "pandas computes on the loop: move this step to a process pool, or work through the rows in chunks.",
        in_path=r"/pandas/",
        only=Cause.CPU,
    ),
)

_TRIO_WORDS = {
    "asyncio.to_thread": "trio.to_thread.run_sync",
    "asyncio.create_subprocess_exec": "trio.run_process",
    "asyncio.sleep": "trio.sleep",
    "an asyncio.Semaphore": "a trio.CapacityLimiter",
    "loop.getaddrinfo": "trio.socket.getaddrinfo",
    "await asyncio.wrap_future(…), or use asyncio's own locks and queues": "use trio's own locks and channels",
    " or aiohttp": "",
    "use aiosqlite, or ": "",
    "anyio or aiofiles": "trio.open_file",
}
_GEVENT_ADVICE = {
    Cause.CPU: "Split the work into chunks with gevent.idle() between them, or move it to another process.",
    Cause.BLOCKING_CALL: "This call does not yield to gevent: run monkey.patch_all() before all other imports, use a "
    "driver that supports gevent, or call it through gevent.get_hub().threadpool.apply(…).",
    Cause.SATURATION: "No one line is at fault: run more processes, or limit concurrency with a gevent.pool.Pool.",
}


def _reword(advice: str, cause: Cause, runtime: str) -> str:
    if runtime == "gevent" and ("async" in advice or "await" in advice):
        return _GEVENT_ADVICE.get(cause, advice)
    for words, trios in _TRIO_WORDS.items() if runtime == "trio" else ():
        advice = advice.replace(words, trios)
    return advice


PYTHON = Language(
    installed=("/site-packages/", "/dist-packages/"),
    built_in=("<frozen ",),
    importer="<frozen importlib",
    turning=r"/(asyncio/\w+|selectors|uvloop/\w+|trio/_core/\w+|gevent/hub)\.py$",
    finalizer=_finalizer,
    comment="  #",
    has_gil=True,
    scales_culprit=True,
    callback=_callback,
    advice=_ADVICE,
    blockers=_BLOCKERS,
    reword=_reword,
    remedies=Remedies(
        gc="keep fewer objects alive, call gc.freeze() after start-up, or raise gc.set_threshold()",
        sync_io="use the async form, a thread, or do it once at start-up",
        spin="wait on an Event or a Queue instead of polling, or sleep for more than 0",
        pools={
            "executor": "give slow jobs a pool of their own, or set a larger one with loop.set_default_executor()",
            "anyio": "make slow handlers async, or raise anyio.to_thread.current_default_thread_limiter().total_tokens",
            "trio": "give slow jobs a CapacityLimiter of their own, or raise the default limiter's total_tokens",
        },
    ),
)
