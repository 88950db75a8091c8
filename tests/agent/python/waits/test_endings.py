"""Tasks that died unseen in a Python app, and what keeps one that is on its way out."""

import json
import signal
import sys
import textwrap

import pytest

from tests.support.python_waits import FROM_THE_START, WITH_GIL

pytestmark = pytest.mark.slow
pytest_plugins = ["tests.support.python_waits"]

SETUPS = [(sys.executable, "asyncio"), *((python, "uvloop") for python in WITH_GIL[1:])]
DEATHS = """
    import types
    app = types.SimpleNamespace(state=types.SimpleNamespace())
    async def early():
        raise KeyError("hunter2")  # early
    async def late():
        await asyncio.sleep(2.5)
        int("hunter2")  # late
    async def inner():
        raise OSError  # in a group
    async def grouped():
        if sys.version_info < (3, 11):
            await inner()
        async with asyncio.TaskGroup() as group:
            group.create_task(inner())
    async def fail():
        raise LookupError  # collected
    def tasks():
        return [asyncio.create_task(each) for each in (forever(), fail(), fail())]
    async def gathers():
        await asyncio.gather(*tasks(), return_exceptions=True)
    async def gathers_in_time():
        await asyncio.wait_for(asyncio.shield(asyncio.gather(*tasks(), return_exceptions=True)), 600)
    async def gathers_later():
        later = asyncio.gather(*tasks(), return_exceptions=True)
        await forever()
    async def waits():
        await asyncio.wait(tasks())
    async def in_turn():
        for index, task in enumerate(tasks()):
            await task
    async def as_they_come():
        for each in asyncio.as_completed(tasks()):
            await asyncio.gather(each, return_exceptions=True)
            await forever()
    async def main():
        app.state.consumer = asyncio.create_task(early())
        start(late(), late(), grouped(), gathers(), gathers_in_time(), gathers_later(), waits(), in_turn(), as_they_come())
        start(fail())
        kept[-1].add_done_callback(lambda task: task.exception())
        asyncio.get_running_loop().add_signal_handler(15, lambda: os._exit(not app.state.consumer._log_traceback))
"""  # noqa: E501


@pytest.mark.parametrize(("python", "runtime"), SETUPS)
def test_a_task_is_dead_if_nothing_has_read_its_error_or_is_going_to(censuses, python, runtime):
    census = censuses(DEATHS, python=python, runtime=runtime)
    groups = census.until(lambda groups: groups["late"]["count"] == 2, "dead")
    assert {mark: (group["on"], group["task"]) for mark, group in groups.items()} == {
        "early": ("KeyError", "early"),
        "late": ("ValueError", "late"),
        "in a group": ("OSError", "grouped"),
    }
    assert groups["early"]["longest"] > groups["late"]["longest"] > 0
    assert "hunter2" not in json.dumps(census.reader.seen)
    census.process.terminate()
    assert census.process.wait(20) == 0, "asyncio would no longer log the error"


STUBBORN = """
    async def stubborn():
        while True:
            try:
                await asyncio.sleep(600)  # stubborn
            except asyncio.CancelledError:
                pass
    async def stay(reader, writer):
        await reader.read()  # client
    async def open_and_close(serve):
        server = await serve()
        await asyncio.sleep(0.05)
        kept.append(await asyncio.open_connection(*server.sockets[0].getsockname()))
        await asyncio.sleep(0.05)
        server.close()
"""
# The rest of a program, the kind of group that outlives something, its mark, and what it outlives.
WAYS_OUT = {
    "run": ("async def main(): start(stubborn()); await asyncio.sleep(0.1)", "task", "stubborn", "cancellation"),
    "by hand": (
        """
        async def main():
            start(stubborn())
            await asyncio.sleep(0.1)
            kept[0].cancel()
            await asyncio.gather(*kept, return_exceptions=True)
        """,
        *("task", "stubborn", "cancellation"),
    ),
    "interrupt": (
        "async def main(): os.kill(os.getpid(), 2); await stubborn()",
        *("task", "stubborn", "cancellation"),
    ),
    "stream": (
        "async def main(): await open_and_close(lambda: asyncio.start_server(stay, '127.0.0.1')); await forever()",
        *("task", "client", "server"),
    ),
    "protocol": (
        """
        async def main():
            await open_and_close(lambda: asyncio.get_running_loop().create_server(asyncio.Protocol, "127.0.0.1"))
            await forever()
        """,
        *("handle", None, "server"),
    ),
    "job": (
        """
        def job():
            time.sleep(600)  # job
        async def main(): start(asyncio.to_thread(job)); await asyncio.sleep(0.1)
        """,
        *("thread", "job", "main"),
    ),
    "thread": (
        """
        def ship():
            threading.Event().wait()  # thread
        async def main():
            threading.Thread(target=ship).start()
            threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        """,
        *("thread", "thread", "main"),
    ),
    "uvicorn": (
        """
        import socket, uvicorn
        async def app(scope, receive, send):
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body"})
            server.should_exit = True
            await forever()  # background
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="critical"))
        async def main():
            listener = socket.create_server(("127.0.0.1", 0))
            kept.append(socket.create_connection(listener.getsockname()))
            kept[0].sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            await server.serve([listener])
        """,
        *("task", "background", "server"),
    ),
    "aiohttp": (
        """
        import socket
        from aiohttp import web
        async def hang(request):
            await forever()  # handler
        async def main():
            await (runner := web.ServerRunner(web.Server(hang))).setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            kept.append(socket.create_connection(runner.addresses[0]))
            kept[0].sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
            await asyncio.sleep(0.2)
            await runner.cleanup()
        """,
        *("task", "handler", "server"),
    ),
    "websockets": (
        """
        import websockets
        async def subscribe(connection):
            await asyncio.Queue().get()  # handler
        async def main():
            async with websockets.serve(subscribe, "127.0.0.1") as server:
                async with websockets.connect("ws://%s:%d" % server.sockets[0].getsockname(), proxy=None):
                    pass
        """,
        *("task", "handler", "server"),
    ),
}


def _outliving(census):
    groups = (group for group in census.last["groups"] if "outlived" in group)
    return [(group["kind"], census.mark(group.get("stack", ())), group["outlived"]) for group in groups]


@pytest.mark.parametrize(
    ("way", "python", "runtime"),
    [
        *((way, sys.executable, "asyncio") for way in WAYS_OUT),
        *((way, WITH_GIL[-1], "uvloop") for way in WAYS_OUT if way not in ("uvicorn", "aiohttp", "websockets")),
        ("run", WITH_GIL[:2][-1], "asyncio"),
    ],
)
def test_what_keeps_a_process_on_its_way_out_is_named(censuses, way, python, runtime):
    source, kind, mark, outlived = WAYS_OUT[way]
    program = textwrap.dedent(STUBBORN) + textwrap.dedent(source)
    census = censuses(program, python=python, runtime=runtime, ending=FROM_THE_START)
    census.until(lambda groups: groups[mark]["outlived_by"] > 0, kind)
    assert _outliving(census) == [(kind, mark, outlived)]
    assert census.last["listening"] is False


def test_a_timeout_or_a_cancellation_in_a_running_program_is_no_way_out(censuses):
    program = """
    async def main():
        start(stubborn())
        await asyncio.sleep(0.1)
        kept[0].cancel()
        await asyncio.wait_for(stubborn(), 0.1)
    """
    census = censuses(STUBBORN + program, ending=FROM_THE_START)
    census.until(lambda groups: groups["stubborn"]["count"] == 2 and groups["stubborn"]["longest"] > 1500)
    assert not any("outlived" in group for each in census.reader.seen for group in each.get("groups", ()))


@pytest.mark.parametrize("runtime", ["asyncio", "uvloop"])
def test_servers_that_come_and_go_between_censuses_count_as_listening(censuses, runtime):
    program = """
    async def main():
        await open_and_close(lambda: asyncio.start_server(stay, "127.0.0.1"))
        while True:
            (await asyncio.start_server(stay, "127.0.0.1")).close()
            await asyncio.sleep(0.3)
    """
    census = censuses(STUBBORN + program, runtime=runtime, ending=FROM_THE_START)
    census.until(lambda groups: groups["client"]["outlived_by"] > 0)
    assert census.last["listening"] is True


def test_an_agent_that_never_saw_a_loop_tells_of_the_threads_that_are_left(censuses):
    program = """
        def ship():
            threading.main_thread().join()
            from looptop_agent.hooks import start_on_demand
            start_on_demand()
            threading.Event().wait()  # thread
        del sys.modules["asyncio"]
        threading.Thread(target=ship, name="shipper").start()
    """
    census = censuses(program, ending="")
    group = census.next("thread")["thread"]
    assert (group["task"], group["outlived"], group["at_least"]) == ("shipper", "main", True)
    (loop,) = (message for message in census.reader.seen if message["type"] == "loop")
    assert (loop["loop"], loop["adopted"]) == (census.last["loop"], True)
    census.process.send_signal(signal.SIGKILL)


def test_a_dead_task_gets_no_made_up_route_from_a_request_whose_client_left(censuses):
    source = """
        from aiohttp import web
        from looptop_agent.request import current
        async def fail():
            raise KeyError  # dies
        async def handler(request):
            kept.pop().close()
            while current.get().tracker:  # until the agent has seen the client leave
                await asyncio.sleep(0.02)
            start(fail())
            return web.Response()
        async def main():
            from looptop_agent.own_words import own_words
            app = web.Application()
            app.router.add_get("/job", handler)
            await (runner := web.AppRunner(app)).setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            while not own_words.mask("/") or not hasattr(web.RequestHandler._handle_request, "__wrapped__"):
                await asyncio.sleep(0.02)
            _, writer = await asyncio.open_connection(*runner.addresses[0])
            kept.append(writer)
            writer.write(b"GET /job HTTP/1.0\\r\\n\\r\\n")
            await forever()
    """
    groups = censuses(source, ending=FROM_THE_START).until(lambda groups: groups["dies"], "dead")
    assert groups["dies"]["routes"] == []


@pytest.mark.parametrize("python", WITH_GIL)
def test_an_eager_task_that_dies_before_its_first_wait_is_dead_too(censuses, python):
    source = """
        async def consumer():
            raise KeyError  # dies
        async def main():
            asyncio.get_running_loop().set_task_factory(getattr(asyncio, "eager_task_factory", None))
            start(consumer())
    """
    assert censuses(source, python=python).until(lambda groups: groups["dies"], "dead")["dies"]["on"] == "KeyError"
