import handlers
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route


def copying(app):
    def call(scope, receive, send):
        return handlers.hang() if scope.get("query_string") == b"hang" else app(dict(scope), receive, send)

    return call


async def order(request):
    return PlainTextResponse(await handlers.order())


async def ping(request):
    return PlainTextResponse("pong")


async def fail(request):
    raise ValueError


async def hang(request):
    await handlers.hang()


async def control(request):
    return PlainTextResponse(await handlers.control(request.path_params["what"]))


routes = [
    Route("/ping", ping),
    Route("/fail", fail),
    Route("/hang/{id}", hang),
    Route("/control/{what}", control),
    Mount("/{shop}", routes=[Route("/orders/{id}", order)]),
]
app = Starlette(routes=routes, middleware=[Middleware(copying)])
