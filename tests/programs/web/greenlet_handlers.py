"""What the routes of the apps on gevent do."""

import json
import os
import sys

import gevent
from gevent import monkey, pywsgi


def order():
    gevent.sleep(0.01)
    monkey.get_original("time", "sleep")(0.3)  # blame
    return "ordered"


def order_in_child():
    return gevent.spawn(order).get()


def order_later():
    gevent.spawn_later(0.1, order)
    return "later"


def hang_with_a_timer():
    gevent.spawn_later(3600, print).join()


def control(what):
    if what == "attach":
        from looptop_agent.hooks import start_on_demand

        start_on_demand()  # as the injected code does
    return json.dumps({"pid": os.getpid()})


def serve(app):
    pywsgi.WSGIServer(("127.0.0.1", int(sys.argv[1])), app).serve_forever()
