from looptop.model.code.loops.kind import Fixes, LoopKind

_THREAD = "await trio.to_thread.run_sync(…)"
_QUERY = f"run the query with {_THREAD}"

TRIO = LoopKind(
    "python",
    Fixes(
        cpu="Split the work into chunks with an await between them, or move it to a process pool.",
        blocking_call=f"Use the async form of this call, or move it to a thread with {_THREAD}.",
        saturation="run more processes, or limit concurrency with a trio.CapacityLimiter",
        http=f"use httpx.AsyncClient, or {_THREAD}",
        subprocess="use await trio.run_process(…)",
        lookup="use await trio.socket.getaddrinfo(…)",
        hashing=f"use {_THREAD}",
        django=_QUERY,
        sqlalchemy=_QUERY,
        sqlite=_QUERY,
        sleep="use await trio.sleep(…)",
        file=f"use {_THREAD}, or read in pieces with trio.open_file",
        thread_wait="use trio's own locks and channels",
    ),
    to_thread=r"/trio/_threads\.py$",
    machinery=r"/trio/_core/\w+\.py$",
    scheduler=r"/trio/_core/",
    pools={"trio": "give slow jobs a CapacityLimiter of their own, or raise the default limiter's total_tokens"},
)
