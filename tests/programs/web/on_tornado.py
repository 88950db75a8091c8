import asyncio
import sys

import handlers
from tornado import web

if handlers.traced():
    from opentelemetry.instrumentation.tornado import TornadoInstrumentor

    TornadoInstrumentor().instrument()


class Order(web.RequestHandler):
    async def get(self, id):
        self.write(await handlers.order())


class Ping(web.RequestHandler):
    def get(self):
        self.write("pong")


class Fail(web.RequestHandler):
    def get(self):
        raise ValueError


class Hang(web.RequestHandler):
    async def get(self, id):
        await handlers.hang()


class Control(web.RequestHandler):
    async def get(self, what):
        self.write(await handlers.control(what))


async def main():
    routes = [(r"/old/(\w+)", Order), (r"/shop/orders/(\w+)", Order), ("/ping", Ping), ("/fail", Fail)]
    web.Application([*routes, (r"/hang/(\w+)", Hang), (r"/control/(\w+)", Control)]).listen(sys.argv[1], "127.0.0.1")
    await asyncio.Event().wait()


asyncio.run(main())
