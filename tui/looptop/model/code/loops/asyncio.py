from looptop.model.code.loops.kind import Fixes, LoopKind

ASYNCIO = LoopKind(
    "python",
    Fixes(
        cpu="Split the work into chunks with an await between them, or move it to a process pool.",
        blocking_call="Use the async form of this call, or move it to a thread with await asyncio.to_thread(…).",
        saturation="run more processes, or limit concurrency with an asyncio.Semaphore",
        http="use httpx.AsyncClient or aiohttp, or await asyncio.to_thread(…)",
        subprocess="use await asyncio.create_subprocess_exec(…)",
        lookup="use await loop.getaddrinfo(…)",
        hashing="use await asyncio.to_thread(…)",
        django="use its async methods (aget, acount, async for) or sync_to_async",
        sqlalchemy="use create_async_engine, or await asyncio.to_thread(…)",
        sqlite="use aiosqlite, or run the query with await asyncio.to_thread(…)",
        sleep="use await asyncio.sleep(…)",
        file="use await asyncio.to_thread(…), or read in pieces with anyio or aiofiles",
        thread_wait="await asyncio.wrap_future(…), or use asyncio's own locks and queues",
    ),
    to_thread=r"/anyio/to_thread\.py$",
    sockets=r"/asyncio/streams\.py$",
    machinery=r"/(asyncio/\w+|selectors)\.py$",
    pools={"executor": "give slow jobs a pool of their own, or set a larger one with loop.set_default_executor()"},
)
