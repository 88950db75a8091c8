"""Real pools that run out, and anyio's locks."""

import socket
from contextlib import ExitStack, suppress

import pytest

from tests.support.processes import free_port, wait_until

pytestmark = pytest.mark.slow
pytest_plugins = ["tests.support.python_waits", "tests.support.postgres"]

POOLS = """
    import aiohttp, anyio, httpx
    from sqlalchemy import text
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
    async def with_sqlalchemy(engine):
        async with AsyncSession(engine) as session:
            await session.execute(text("select 1"))  # SQLAlchemy pool
            await forever()  # SQLAlchemy holder
    async def with_httpx(client, url):
        async with client.stream("GET", url) as response:  # httpx pool
            await forever()  # httpx holder
    async def with_aiohttp(session, url):
        async with session.get(url) as response:  # aiohttp pool
            await forever()  # aiohttp holder
    async def with_lock(lock):
        async with lock:  # Lock
            await forever()  # Lock holder
    async def with_semaphore(semaphore):
        async with semaphore:  # Semaphore
            await forever()  # Semaphore holder
    async def never_closed(client, url):
        while True:
            try:
                await client.send(client.build_request("GET", url), stream=True)  # times out
            except httpx.PoolTimeout:
                pass
    async def member():
        await anyio.sleep_forever()  # member
    async def group():
        async with anyio.create_task_group() as tasks:  # group
            tasks.start_soon(member)
    async def endless(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 9\\r\\n\\r\\n")
        await asyncio.sleep(1000)
    early = anyio.Semaphore(1)  # with no loop yet, it is an adapter
    async def main():
        server = await asyncio.start_server(endless, "127.0.0.1")
        url = "http://127.0.0.1:%d/" % server.sockets[0].getsockname()[1]
        engine = create_async_engine(f"sqlite+aiosqlite:///{sys.argv[1]}", pool_size=1, max_overflow=0)
        one = httpx.Limits(max_connections=1)
        client, hasty = (httpx.AsyncClient(limits=one, timeout=seconds, trust_env=False) for seconds in (99, 0.5))
        session, lock = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1)), anyio.Lock()
        for _ in range(3):
            start(with_sqlalchemy(engine), with_httpx(client, url), with_aiohttp(session, url))
            start(with_lock(lock), with_semaphore(early), never_closed(hasty, url))
        start(group())
"""


def test_pools_and_locks_are_named_with_their_holders(censuses, tmp_path):
    census = censuses(POOLS, tmp_path / "db")
    names = ["SQLAlchemy pool", "httpx pool", "aiohttp pool", "Lock", "Semaphore"]
    groups = census.until(lambda groups: all(groups[name]["unchanged"] > 1500 for name in [*names, "times out"]))
    for name in names:
        group = groups[name]
        assert (group["on"], group["category"], group["count"]) == (name, "lock", 2)
        assert census.holders(group) == [f"{name.split()[0]} holder"]
    assert "holders" not in groups["times out"]
    assert groups["group"]["on"] == "TaskGroup"
    assert census.mark(groups["member"]["awaited_by"]) == "group"


ASYNCPG = """
    import asyncpg, fastapi, uvicorn
    app = fastapi.FastAPI()
    @app.get("/orders/{id}")
    async def order(id: int):
        async with app.state.pool.acquire() as connection:  # first
            await connection.fetchval("select pg_sleep(0.2)")
            await app.state.pool.fetchval("select 1")  # second
    async def main():
        app.state.pool = await asyncpg.create_pool(sys.argv[1], min_size=2, max_size=2)
        start(uvicorn.Server(uvicorn.Config(app, port=int(sys.argv[2]), log_level="error")).serve())
"""


def test_an_exhausted_postgresql_pool_has_its_route_its_line_and_its_cycle(censuses, postgres):
    port = free_port()
    census = censuses(ASYNCPG, postgres, port)
    census.next()
    with ExitStack() as stack:
        for _ in range(5):
            client = stack.enter_context(wait_until(lambda: connect(port)))
            client.sendall(b"GET /orders/7 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        groups = census.until(lambda groups: groups["second"]["cycle"] is not None)
    assert (groups["first"]["count"], groups["second"]["count"]) == (3, 2)
    assert (groups["second"]["on"], groups["second"]["routes"]) == ("asyncpg pool", [["GET /orders/{id}", 2]])
    assert census.holders(groups["first"]) == ["second", "second"]
    assert groups["first"]["holders"][0]["route"] == "GET /orders/{id}"


def connect(port):
    with suppress(ConnectionError):
        return socket.create_connection(("127.0.0.1", port))
