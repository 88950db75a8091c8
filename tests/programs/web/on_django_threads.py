"""Django under ASGI with a synchronous middleware, so that each request has a thread of its own."""

import asyncio
import threading
import time

import handlers
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test", MIDDLEWARE=[f"{__name__}.plain"])


def plain(get_response):
    return lambda request: get_response(request)


def export(request):
    threading.Event().wait()  # export


async def batch(request):
    while True:
        await asyncio.wait([asyncio.ensure_future(asyncio.sleep(0.2))])


def report(request):
    time.sleep(0.2)  # report
    return HttpResponse()


async def rates(request):
    await asyncio.sleep(0.2)  # rates
    return HttpResponse()


async def control(request, what):
    return HttpResponse(await handlers.control(what))


urlpatterns = [*(path(view.__name__, view) for view in (export, batch, report, rates)), path("control/<what>", control)]
app = get_asgi_application()
