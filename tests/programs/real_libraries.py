"""Services on real libraries, each with one known fault: python real_libraries.py NAME RUNTIME.

The line to blame ends in a comment with the service's name.
"""

import asyncio
import http.server
import socket
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

SLOW_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000000) SELECT sum(i) FROM n"
listener = socket.create_server(("127.0.0.1", 0))


def slow_upstream():
    class Slow(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.6)
            self.send_response_only(204)
            self.end_headers()

    server = http.server.HTTPServer(("127.0.0.1", 0), Slow)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


async def visit(at_once=1):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url, loop = f"http://127.0.0.1:{listener.getsockname()[1]}/", asyncio.get_running_loop()
    with ThreadPoolExecutor(at_once) as clients:
        await asyncio.gather(*(loop.run_in_executor(clients, lambda: opener.open(url).read()) for _ in range(at_once)))


def with_uvicorn(app, at_once=1):
    import uvicorn

    config = uvicorn.Config(app, log_level="warning", lifespan="off")
    config.load()

    async def serve():
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        await visit(at_once)
        server.should_exit = True
        await serving

    return serve()


def fastapi_requests():
    import requests
    from fastapi import FastAPI

    app, upstream, session = FastAPI(), slow_upstream(), requests.Session()
    session.trust_env = False

    @app.middleware("http")
    async def own_middleware(request, call_next):
        return await call_next(request)

    @app.get("/")
    async def rates():
        return session.get(upstream).status_code  # fastapi_requests

    return with_uvicorn(app)


def fastapi_pool():
    from fastapi import FastAPI

    app = FastAPI()
    app.get("/")(lambda: time.sleep(1.5))
    return with_uvicorn(app, at_once=60)


def aiohttp_hashing():
    import hashlib

    from aiohttp import web

    async def login(request):
        return web.Response(body=hashlib.pbkdf2_hmac("sha512", b"word", b"salt", 1_500_000))  # aiohttp_hashing

    async def serve():
        (app := web.Application()).router.add_get("/", login)
        await (runner := web.AppRunner(app)).setup()
        await web.SockSite(runner, listener).start()
        await visit()
        await runner.cleanup()

    return serve()


def django_template():
    from django.conf import settings
    from django.core.asgi import get_asgi_application
    from django.http import HttpResponse
    from django.template import Context, Engine
    from django.urls import path

    template = Engine().from_string("{% for row in rows %}<td>{{ row|add:1 }}</td>{% endfor %}")

    async def table(request):
        return HttpResponse(template.render(Context({"rows": range(40_000)})))  # django_template

    settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")
    globals()["urlpatterns"] = [path("", table)]
    return with_uvicorn(get_asgi_application())


def sqlalchemy_sync():
    from sqlalchemy import create_engine, text

    async def report(engine):
        with engine.connect() as connection:
            connection.execute(text(SLOW_QUERY)).scalar()  # sqlalchemy_sync

    return report(create_engine("sqlite://"))


def sqlalchemy_async():
    """Its work runs in a greenlet, whose stack does not lead back to the coroutine that awaits it."""
    from sqlalchemy import literal_column, select, text
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
    from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

    class Base(DeclarativeBase):
        pass

    class Row(Base):
        __tablename__ = "rows"
        i: Mapped[int] = mapped_column(primary_key=True)

    many = text("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 150000) SELECT i FROM n")

    async def export(engine):
        async with AsyncSession(engine) as session:
            await session.execute(select(literal_column("1")))
            rows = await session.execute(select(Row).from_statement(many))  # sqlalchemy_async
            await asyncio.sleep(0.05)
        await engine.dispose()
        return rows

    return export(create_async_engine("sqlite+aiosqlite://"))


def pandas_apply():
    import pandas as pd

    async def totals(table):
        table.apply(sum, axis=1)  # pandas_apply

    return totals(pd.DataFrame({"a": range(150_000), "b": 1}))


if __name__ == "__main__":
    import gc

    name, runtime = sys.argv[1:]
    main = globals()[name]()
    gc.disable()  # or a collection might be the longest stall
    __import__(runtime).run(main)
