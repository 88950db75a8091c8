"""No framework, and so no router."""

import handlers


async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    path, text = scope["path"], "pong"
    if path.startswith("/shop/"):
        text = await handlers.order()
    elif path.startswith(("/api/v1/orders", "/api/v1/users")) or path.endswith("/inbox"):
        text = "found"
    elif path.startswith("/control/"):
        text = await handlers.control(path.removeprefix("/control/"))
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(text))]})
    await send({"type": "http.response.body", "body": text.encode()})
