import asyncio
import time

import handlers
from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import HttpResponse
from django.urls import include, path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test", MIDDLEWARE=[])


async def order(request, id):
    return HttpResponse(await handlers.order())


async def ping(request):
    return HttpResponse("pong")


async def fail(request):
    raise ValueError


async def hang(request, id):
    await handlers.hang()


async def queries(request):
    await asyncio.gather(*(sync_to_async(time.sleep)(0.4) for _ in range(5)))
    return HttpResponse()


async def control(request, what):
    return HttpResponse(await handlers.control(what))


urlpatterns = [
    path("shop/", include([path("orders/<str:id>", order)])),
    path("ping", ping),
    path("fail", fail),
    path("queries", queries),
    path("hang/<id>", hang),
    path("control/<what>", control),
]
if handlers.traced():
    from opentelemetry.instrumentation.django import DjangoInstrumentor

    DjangoInstrumentor().instrument()
app = get_asgi_application()
