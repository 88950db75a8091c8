import handlers
import socketio
from fastapi import FastAPI, Response

api = FastAPI()


@api.get("/control/{what}")
async def control(what: str):
    return Response(await handlers.control(what))


app = socketio.ASGIApp(socketio.AsyncServer(async_mode="asgi", ping_interval=4), api)
