"""Python programs that do drastic things to their own process. Each is still watched, and behaves as ever."""

import json
import subprocess
import sys

import psutil
import pytest

from looptop.control.environment import with_agent
from looptop_agent.settings import AgentSettings
from tests.support.processes import RawReader, is_gone, marked_line, wait_until, watch, write_program

pytestmark = pytest.mark.slow

STALL = """
    async def stall():
        await asyncio.sleep(0.05)
        spin(0.3)
        await asyncio.sleep(0.15)
"""


def blamed(watched, program):
    """The pid of each stall that was blamed on the program's spin."""
    site = {"file": str(program), "line": marked_line(program, "spin"), "function": "spin"}
    return [loop["pid"] for loop in watched.report["loops"] for stall in loop["stalls"] if stall["site"] == site]


def assert_quiet(watched, stdout):
    assert (watched.status, watched.stdout) == (0, stdout), watched.stderr
    assert "Traceback" not in watched.stderr


def test_reused_descriptors_are_left_alone_and_the_watch_goes_on(tmp_path, python):
    source = """
    import socket
    run(stall())
    os.closerange(3, 1024)
    pairs = [socket.socketpair() for _ in range(60)]
    ends = [end for pair in pairs for end in pair]
    for end in ends:
        end.send(b"mine\\n")
    async def main():
        await asyncio.sleep(2.8)
        await stall()
    run(main())
    if os.fork() == 0:
        os._exit(sum(os.fstat(end.fileno()) is None for end in ends))
    print(os.wait()[1], {end.recv(99) for end in ends}, {os.get_blocking(end.fileno()) for end in ends})
    """
    watched = watch(tmp_path, python, program := write_program(tmp_path, STALL + source))
    assert_quiet(watched, "0 {b'mine\\n'} {True}\n")
    assert len(blamed(watched, program)) == 2


def test_a_fork_in_the_middle_of_a_stall(tmp_path, python):
    source = """
    async def main():
        await asyncio.sleep(0.05)
        spin(0.15)
        if os.fork() == 0:
            child = threading.Thread(target=lambda: run(stall()))
            child.start()
            child.join()
            os._exit(4)
        spin(0.15)
        print(os.waitstatus_to_exitcode((await asyncio.to_thread(os.wait))[1]))
    run(main())
    """
    watched = watch(tmp_path, python, program := write_program(tmp_path, STALL + source))
    assert_quiet(watched, "4\n")
    assert len(set(pids := blamed(watched, program))) == len(pids) == 2


@pytest.mark.parametrize("runtime", ["asyncio", "uvloop", "trio"])
def test_a_forked_child_watches_its_own_loops_and_not_the_one_that_it_left_behind(tmp_path, runtime):
    source = f"""
    import {"trio" if runtime == "trio" else "asyncio"} as library
    async def pause():
        await library.sleep(0.05)
    async def main():
        await pause()
        if os.fork() == 0:
            asyncio.run(stall())
            time.sleep(1)  # between loops
            asyncio.run(asyncio.sleep(0.2))
            os._exit(0)
        while not os.waitpid(-1, os.WNOHANG)[0]:
            await pause()
    run(main{"" if runtime == "trio" else "()"})
    """
    watched = watch(tmp_path, sys.executable, program := write_program(tmp_path, STALL + source, runtime))
    assert_quiet(watched, "")
    assert len(blamed(watched, program)) == 1
    sites = [stall["site"] for loop in watched.report["loops"] for stall in loop["stalls"] if stall["site"]]
    assert marked_line(program, "between loops") not in [site["line"] for site in sites]


def test_exec_leaves_no_descriptor_and_the_new_program_is_watched(tmp_path, python):
    source = """
    print(sorted(os.listdir("/proc/self/fd")), flush=True)
    async def main():
        await stall()
        if not sys.argv[1:]:
            os.execv(sys.executable, [sys.executable, __file__, "again"])
    run(main())
    """
    watched = watch(tmp_path, python, program := write_program(tmp_path, STALL + source))
    assert_quiet(watched, watched.stdout.splitlines(keepends=True)[0] * 2)
    first, second = blamed(watched, program)
    assert first == second


def test_a_daemon_gets_a_socket_of_its_own_and_keeps_its_standard_streams(tmp_path, socket_folder, python):
    source = """
        run(asyncio.sleep(0.02))
        if os.fork():
            sys.exit()
        os.setsid()
        if os.fork():
            sys.exit()
        print(os.getpid(), flush=True)
        os.chdir("/")
        os.closerange(0, 1024)
        async def main():
            while not os.path.exists(sys.argv[1]):
                await asyncio.sleep(0.02)
        streams = [os.open(sys.argv[2], os.O_RDWR | os.O_CREAT) for _ in range(3)]
        run(asyncio.wait_for(main(), 60))
        print(streams)
    """
    command = [python, write_program(tmp_path, source), tmp_path / "stop", tmp_path / "log"]
    daemon = psutil.Process(int(subprocess.check_output(command, env=with_agent(AgentSettings()))))
    with RawReader(socket_folder / f"{daemon.pid}.sock") as reader:
        reader.until("beats")
    (tmp_path / "stop").touch()
    wait_until(lambda: is_gone(daemon))
    assert (tmp_path / "log").read_text() == "[0, 1, 2]\n"
    assert list(socket_folder.iterdir()) == []


def test_thousands_of_short_loops_leave_nothing_behind(tmp_path, runtime):
    source = """
        import gc, json
        def census():
            for _ in range(1000):
                run(asyncio.sleep(0))
            time.sleep(0.3)
            gc.collect()
            return len(gc.get_objects()), len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))
        print(json.dumps([census(), census()]))
    """
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, source, runtime))
    early, late = json.loads(watched.stdout)
    assert late[0] < early[0] + 1500  # the bounded history is still filling
    assert late[1:] == early[1:]
    assert watched.loop["runtime"] == runtime


@pytest.mark.parametrize("first", ["", "run(asyncio.sleep(0.02))"], ids=["before the first loop", "after it"])
def test_gevents_monkey_patching(tmp_path, first):
    source = f"""
    {first}
    import gevent.monkey
    gevent.monkey.patch_all(ssl=False)
    import selectors
    loop = asyncio.SelectorEventLoop(selectors.DefaultSelector())
    other = gevent.spawn(lambda: "greenlet")
    gevent.spawn(loop.run_until_complete, stall()).get()
    print(other.get())
    """
    watched = watch(tmp_path, sys.executable, program := write_program(tmp_path, STALL + source))
    assert_quiet(watched, "greenlet\n")
    assert len(blamed(watched, program)) == 1


@pytest.mark.parametrize("real_asyncio", [True, False])
def test_frozen_time(tmp_path, runtime, real_asyncio):
    source = f"""
    import freezegun, select
    async def main():
        for _ in range(2):
            await asyncio.to_thread(select.select, [], [], [], 0.5)
            frozen.tick(3600)
    with freezegun.freeze_time("2001-01-01", real_asyncio={real_asyncio}) as frozen:
        run(main())
    run(stall())
    """
    watched = watch(tmp_path, sys.executable, program := write_program(tmp_path, STALL + source, runtime))
    assert_quiet(watched, "")
    assert len(blamed(watched, program)) == 1
    assert all(s["site"] or s["duration_ms"] < 400 or s["cause"] == "starved" for s in watched.loop["stalls"])
    assert watched.loop["heartbeats"]["expected"] < 6000
