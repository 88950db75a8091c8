import handlers
from litestar import Litestar, Router, get


@get("/orders/{id:str}")
async def order(id: str) -> str:
    return await handlers.order()


@get("/ping")
async def ping() -> str:
    return "pong"


@get("/fail")
async def fail() -> str:
    raise ValueError


@get("/hang/{id:str}")
async def hang(id: str) -> None:
    await handlers.hang()


@get("/control/{what:str}")
async def control(what: str) -> str:
    return await handlers.control(what)


app = Litestar([Router("/shop", route_handlers=[order]), ping, fail, hang, control])
