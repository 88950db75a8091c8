from looptop.model.code.loops.kind import Fixes, LoopKind

_PATCH = "run monkey.patch_all() before all other imports"
_THREAD = "call it through gevent.get_hub().threadpool.apply(…)"
_DRIVER = f"{_PATCH}, use a driver that supports gevent, or {_THREAD}"

GEVENT = LoopKind(
    "python",
    Fixes(
        cpu="Split the work into chunks with gevent.idle() between them, or move it to another process.",
        blocking_call=f"This call does not yield to gevent: {_DRIVER}.",
        saturation="run more processes, or limit concurrency with a gevent.pool.Pool",
        http=_PATCH,
        subprocess=f"{_PATCH}, and use the subprocess module",
        lookup=_PATCH,
        hashing=_THREAD,
        django=_DRIVER,
        sqlalchemy=_DRIVER,
        sqlite=_THREAD,
        sleep=f"use gevent.sleep(…), or {_PATCH}",
        file=_THREAD,
        thread_wait=f"{_PATCH}, or use gevent's own locks and queues",
    ),
    machinery=r"/gevent/hub\.py$",
    scheduler=r"/gevent/(hub\.py|_ffi/)",
)
