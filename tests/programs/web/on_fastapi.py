import asyncio
import time

import handlers
from fastapi import APIRouter, BackgroundTasks, FastAPI, Request, WebSocket
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import BaseModel, field_serializer

app, shop = FastAPI(default_response_class=PlainTextResponse), APIRouter()


@app.middleware("http")
async def in_another_task(request, call_next):
    return await call_next(request)


@shop.get("/orders/{id}")
async def order(id: str):
    return await handlers.order()


@app.get("/ping")
async def ping():
    return "pong"


@app.get("/fail")
async def fail():
    raise ValueError


@app.get("/hang/{id}")
async def hang(id: str):
    await handlers.hang()


@app.get("/control/{what}")
async def control(what: str):
    return await handlers.control(what)


@app.get("/nap")
async def nap():
    await asyncio.sleep(3600)


@app.get("/upload")
async def upload(request: Request):
    await asyncio.gather(request.body())


@app.get("/helped")
async def helped():
    async with asyncio.TaskGroup() as group:
        group.create_task(handlers.consume())
        while True:
            await asyncio.to_thread(time.sleep, 0.05)


@app.get("/accepted")
async def accepted():
    job = asyncio.create_task(handlers.consume())
    app.state.job = job
    await asyncio.wait([job], timeout=3)


@app.get("/stream")
async def stream():
    async def parts():
        yield "first\n"
        await asyncio.Event().wait()

    return StreamingResponse(parts())


@app.websocket("/socket")
async def socket(connection: WebSocket):
    await connection.accept()
    pusher = asyncio.create_task(handlers.hang())
    async for text in connection.iter_text():
        await connection.send_text(text)
    pusher.cancel()


@app.get("/child")
async def child():
    await asyncio.gather(handlers.order(), asyncio.sleep(0))


@app.get("/background")
async def background(tasks: BackgroundTasks):
    tasks.add_task(handlers.order)


@app.get("/detached")
async def detached():
    app.state.task = asyncio.create_task(asyncio.sleep(0.1))
    app.state.task.add_done_callback(lambda _: asyncio.create_task(handlers.order()))


class Slow(BaseModel):
    value: int = 0

    @field_serializer("value")
    def slowly(self, value):
        time.sleep(0.3)
        return value


@app.get("/serialised", response_class=FastAPI().router.default_response_class)
async def serialised() -> Slow:
    return Slow()


app.include_router(shop, prefix="/shop")
if handlers.traced():
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor

    FastAPIInstrumentor.instrument_app(app)
