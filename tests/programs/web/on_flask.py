from gevent import monkey

monkey.patch_all()

import greenlet_handlers  # noqa: E402
from flask import Blueprint, Flask  # noqa: E402

app, shop = Flask(__name__), Blueprint("shop", __name__)


@shop.get("/orders/<id>")
def order(id):
    return greenlet_handlers.order_in_child()


@app.get("/ping")
def ping():
    return "pong"


@app.get("/fail")
def fail():
    raise ValueError


@app.get("/background")
def background():
    return greenlet_handlers.order_later()


@app.get("/timed")
@app.get("/hang/<id>")
def timed(id=None):
    return greenlet_handlers.hang_with_a_timer()


@app.get("/control/<what>")
def control(what):
    return greenlet_handlers.control(what)


app.register_blueprint(shop, url_prefix="/shop")
if __name__ == "__main__":
    greenlet_handlers.serve(app)
