import handlers
from quart import Blueprint, Quart

app, shop = Quart(__name__), Blueprint("shop", __name__)


@shop.get("/orders/<id>")
async def order(id):
    return await handlers.order()


@app.get("/ping")
async def ping():
    return "pong"


@app.get("/fail")
async def fail():
    raise ValueError


@app.get("/hang/<id>")
async def hang(id):
    await handlers.hang()


@app.get("/control/<what>")
async def control(what):
    return await handlers.control(what)


app.register_blueprint(shop, url_prefix="/shop")
