import sys

import handlers
from aiohttp import web

if handlers.traced():
    from opentelemetry.instrumentation.aiohttp_server import AioHttpServerInstrumentor

    AioHttpServerInstrumentor().instrument()


async def order(request):
    return web.Response(text=await handlers.order())


async def ping(request):
    return web.Response(text="pong")


async def fail(request):
    raise ValueError


async def hang(request):
    await handlers.hang()


async def control(request):
    return web.Response(text=await handlers.control(request.match_info["what"]))


async def stream(request):
    response = web.StreamResponse()
    await response.prepare(request)
    await response.write(b"first\n")
    await handlers.hang()


async def socket(request):
    connection = web.WebSocketResponse()
    await connection.prepare(request)
    async for message in connection:
        await connection.send_str(message.data)
    return connection


app, shop = web.Application(), web.Application()
shop.router.add_get("/orders/{id}", order)
app.add_subapp("/shop", shop)
app.add_routes([web.get(f"/{handler.__name__}", handler) for handler in (ping, fail, stream, socket)])
app.add_routes([web.get("/hang/{id}", hang), web.get("/control/{what}", control)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
