import sys

import handlers
from sanic import Blueprint, Sanic, text

app, shop = Sanic("shop"), Blueprint("shop", url_prefix="/shop")


@shop.get("/orders/<id>")
async def order(request, id):
    return text(await handlers.order())


@app.get("/ping")
async def ping(request):
    return text("pong")


@app.get("/fail")
async def fail(request):
    raise ValueError


@app.get("/hang/<id>")
async def hang(request, id):
    await handlers.hang()


@app.get("/control/<what>")
async def control(request, what):
    return text(await handlers.control(what))


app.blueprint(shop)
if __name__ == "__main__":
    app.run("127.0.0.1", int(sys.argv[1]), single_process=True)
