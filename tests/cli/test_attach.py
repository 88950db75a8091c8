import json
import socket
import sys
import threading

import pytest

from tests.support.processes import LOOPTOP, assert_one_sentence, looptop, with_agent_importable, write_program

pytestmark = pytest.mark.slow

SERVICE = """
    import looptop_agent; looptop_agent.start()
    async def main():
        time.sleep(0.3)
        await asyncio.sleep(0.2)
        print(flush=True)
        await asyncio.sleep(60)
    run(main())
"""
HELLO = b'{"type":"hello","protocol":1,"pid":77,"at":1000,"language":"python"}\n'


@pytest.fixture
def service(spawn, tmp_path):
    process = spawn([sys.executable, write_program(tmp_path, SERVICE)], env=with_agent_importable())
    process.stdout.readline()
    return process


@pytest.fixture
def mock_agent(socket_folder):
    def serve(data):
        listener = socket.create_server(str(path := socket_folder / "mock"), family=socket.AF_UNIX)

        def answer():
            with listener, listener.accept()[0] as connection:
                connection.recv(100)
                connection.sendall(data)

        threading.Thread(target=answer, daemon=True).start()
        return path

    return serve


@pytest.mark.quick
def test_each_reader_has_the_history_and_its_own_threshold(service, tmp_path, socket_folder):
    def stalls(*arguments):
        assert looptop("attach", *arguments, "--duration", "0.5", "--report", tmp_path / "r.json").returncode == 0
        (loop,) = json.loads((tmp_path / "r.json").read_text())["loops"]
        assert (loop["pid"], loop["lag_ms"]["max"] >= 285) == (service.pid, True)
        return loop["stalls"]

    assert any(stall["cause"] == "blocking-call" and stall["start_s"] >= 0 for stall in stalls(service.pid))
    assert stalls("--socket", socket_folder / f"{service.pid}.sock", "--threshold", "10000") == []
    assert service.poll() is None


def test_attach_ends_when_the_process_does(service, spawn):
    process = spawn([*LOOPTOP, "attach", service.pid])
    assert "stall" in process.stderr.readline()
    service.kill()
    assert process.wait(20) == 0


def test_a_dead_pid_and_its_stale_socket(service, socket_folder):
    service.kill()
    service.wait()
    assert_one_sentence(looptop("attach", "--socket", socket_folder / f"{service.pid}.sock"), 1, "stale")
    assert list(socket_folder.iterdir()) == []
    assert_one_sentence(looptop("attach", service.pid), 1, "no such process")


def test_an_unsafe_folder_is_not_trusted(service, socket_folder):
    socket_folder.chmod(0o777)
    assert_one_sentence(looptop("attach", service.pid), 1, "other users can write")


def test_nothing_to_attach_to(tmp_path):
    assert_one_sentence(looptop("attach"), 2, "PID")
    assert_one_sentence(looptop("attach", "--socket", tmp_path / "none"), 1, "no such socket")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'{"type":"hello","protocol":9}\n', "Upgrade looptop"),
        (b"SSH-2.0-OpenSSH\n", "malformed"),
        (b"x" * (2**20 + 1), "too long"),
        (b"", "hung up"),
    ],
    ids=["newer", "foreign", "oversized", "mute"],
)
@pytest.mark.quick
def test_a_peer_that_is_no_agent(mock_agent, data, words):
    assert_one_sentence(looptop("attach", "--socket", mock_agent(data)), 1, words)


def test_a_malformed_message_is_told_once_and_costs_nothing_else(mock_agent):
    loop = b'{"type":"loop","loop":77,"since":1000,"thread":"MainThread","runtime":"asyncio"}\n'
    beats = b'{"type":"beats","loop":77,"since":1000,"beats":[[410,0]],"running":false}\n'
    done = looptop("attach", "--socket", mock_agent(HELLO + loop + b"{oops\n" * 3 + beats))
    assert done.stderr.count("malformed message") == 1
    assert "max 400 ms" in done.stderr
