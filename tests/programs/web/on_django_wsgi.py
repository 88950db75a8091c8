import greenlet_handlers
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test", MIDDLEWARE=[])
urlpatterns = [
    path("shop/orders/<id>", lambda request, id: HttpResponse(greenlet_handlers.order())),
    path("ping", lambda request: HttpResponse("pong")),
    path("fail", lambda request: 1 / 0),
    path("control/<what>", lambda request, what: HttpResponse(greenlet_handlers.control(what))),
]
app = get_wsgi_application()
