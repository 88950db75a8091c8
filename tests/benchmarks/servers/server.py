"""python server.py APP [PEER]: prints its pid and port, and serves until its input ends."""

import asyncio
import os
import socket
import sys

ORDER = {"id": 7, "items": [{"name": "tea", "count": 2}]}

exported = set()  # the names of OpenTelemetry's spans


def start_tracing():
    """Every request is traced, as by default. The spans are batched and then dropped, so exporting costs nothing."""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

    class Dropping(SpanExporter):
        def export(self, spans):
            exported.add(spans[0].name)
            return SpanExportResult.SUCCESS

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Dropping()))
    trace.set_tracer_provider(provider)


async def serve_aiohttp(listener, traced):
    from aiohttp import web

    if traced:
        from opentelemetry.instrumentation.aiohttp_server import AioHttpServerInstrumentor

        AioHttpServerInstrumentor().instrument()

    async def answer(_request):
        return web.json_response({"order": ORDER})

    app = web.Application()
    app.router.add_get("/", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener).start()


async def serve_fastapi(listener, traced):
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()

    @app.get("/")
    async def answer():
        return {"order": ORDER}

    if traced:
        from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor

        FastAPIInstrumentor.instrument_app(app)
    await uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener])


def tick():
    asyncio.get_running_loop().call_later(0.01, tick)


async def main(app, peer=None):
    listener, traced = socket.create_server(("127.0.0.1", 0)), peer == "opentelemetry"
    if peer:
        {"timer": tick, "opentelemetry": start_tracing}[peer]()
    task = asyncio.create_task({"aiohttp": serve_aiohttp, "fastapi": serve_fastapi}[app](listener, traced))
    await asyncio.sleep(0)  # the task imports its framework
    print(os.getpid(), listener.getsockname()[1], flush=True)
    ended = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, ended.set)
    await ended.wait()
    task.cancel()
    assert exported or not traced, "OpenTelemetry made no span."


runtime = __import__("uvloop") if sys.argv[1] == "fastapi" else asyncio
runtime.run(main(*sys.argv[1:]))
