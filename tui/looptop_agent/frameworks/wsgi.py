"""What gevent's WSGI servers share. A request is served by one greenlet, and by those that it spawns."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from looptop_agent.app_errors import raise_if_from_app
from looptop_agent.frameworks.request import Request, following
from looptop_agent.unpatched import _thread

# Each greenlet's thread and request. Another thread cannot read the context of a greenlet that is running.
_serving: "weakref.WeakKeyDictionary[Any, tuple[int, weakref.ref[Request]]]" = weakref.WeakKeyDictionary()


def followed(original: Callable[..., Any], request_for: Callable[[Any, int], Request]) -> Callable[..., Any]:
    """Wraps the method with which a server handles a request. `request_for` is given its arguments and a weight."""

    def handle(*args: Any, **kwargs: Any) -> Any:
        weight = next(following.weights)
        if not weight:
            return original(*args, **kwargs)
        request, answered = request_for(args, weight), False
        greenlet = sys.modules["greenlet"].getcurrent()
        _serving[greenlet] = _thread.get_ident(), weakref.ref(request)
        request.begin()
        try:
            result = original(*args, **kwargs)
            answered = True
            return result
        except StopIteration:  # gunicorn's way to close the connection after an answer
            answered = True
            raise
        finally:
            request.end(answered)
            _serving.pop(greenlet, None)

    return handle


def note_spawn(child: Any) -> None:
    try:
        if served := _serving.get(sys.modules["greenlet"].getcurrent()):
            _serving[child] = served
    except Exception as error:
        raise_if_from_app(error)


def running_request(thread: int) -> Request | None:
    if not _serving:
        return None
    if thread == _thread.get_ident():
        served = _serving.get(sys.modules["greenlet"].getcurrent())
        return served[1]() if served else None
    has_started = sys.modules["greenlet"].greenlet.__bool__  # gevent's own is true as soon as one is scheduled
    for reference in _serving.keyrefs():
        greenlet = reference()
        # Only a suspended greenlet has a frame.
        is_running = greenlet is not None and has_started(greenlet) and greenlet.gr_frame is None
        if is_running and (served := _serving.get(greenlet)) and served[0] == thread:
            return served[1]()
    return None
