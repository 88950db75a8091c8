import os
import resource
import shutil
import socket
import sys
from functools import partial

import psutil
import pytest

import looptop as package
from tests.support.processes import assert_one_sentence, is_gone, looptop, watch, write_program

pytestmark = pytest.mark.slow

STALL = "async def main(): time.sleep(0.3)\nrun(main())\n"


@pytest.mark.quick
def test_version():
    assert looptop("--version").stdout == f"looptop {package.__version__}\n"


@pytest.mark.quick
def test_the_report_keeps_to_the_contract(tmp_path, socket_folder):
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, STALL))
    report, loop, stall = watched.report, watched.loop, watched.longest
    assert (report["format"], report["started_at"][-1]) == (1, "Z")
    assert (loop["id"], loop["thread"], loop["events_dropped"]) == (f"{loop['pid']}:{loop['pid']}", "MainThread", 0)
    assert list(loop["lag_ms"].values()) == sorted(loop["lag_ms"].values())
    assert loop["heartbeats"]["expected"] - loop["heartbeats"]["seen"] >= 28
    assert loop["blocked_ms"] >= stall["duration_ms"] >= 285
    assert 0 < stall["start_s"] < report["duration_s"]
    assert stall["ended"]
    assert stall["site"] == stall["stack"][0]
    assert list(socket_folder.iterdir()) == []


@pytest.mark.parametrize(
    ("ending", "flags", "status"),
    [
        ("", [], 0),
        ("", ["--max-lag", "200"], 3),
        ("", ["--max-lag=200ms", "--threshold", "5000"], 3),
        ("", ["--max-lag", "20000"], 0),
        ("", ["--max-lag", "200", "--warmup", "30"], 1),
        ("sys.exit(7)", ["--max-lag", "200"], 7),
        ("os.kill(os.getpid(), 9)", [], 137),
    ],
)
def test_exit_status(tmp_path, ending, flags, status):
    assert looptop("run", *flags, "--", sys.executable, write_program(tmp_path, STALL + ending)).returncode == status


@pytest.mark.quick
def test_the_command_keeps_its_streams_and_its_own_options():
    done = looptop("run", "sh", "-c", 'cat; echo "$1" >&2', "sh", "--headless", input="hello")
    assert done.stdout == "hello"
    assert done.stderr.startswith("--headless\n")


def test_with_stderr_closed_a_stall_does_not_end_the_command(tmp_path):
    program = write_program(tmp_path, STALL + "run(asyncio.sleep(1))\nprint('done')")
    done = looptop("run", "--max-lag", 200, sys.executable, program, preexec_fn=lambda: os.close(2))
    assert (done.returncode, done.stdout) == (3, "done\n")


def test_duration_ends_even_a_stubborn_family(tmp_path):
    """The child inherits its deafness to SIGTERM, so the test does not depend on how soon Python starts."""
    script = '(trap "" TERM; exec "$@") & echo $!; wait'
    command = "sh", "-c", script, "sh", sys.executable, write_program(tmp_path, "run(asyncio.sleep(60))")
    watched = watch(tmp_path, *command, flags=["--duration", "2", "--grace", "0.3"])
    assert watched.status == 0
    assert not psutil.pid_exists(pid := int(watched.stdout)) or is_gone(psutil.Process(pid))


def test_a_command_with_no_loop_is_told_why():
    isolated = "--", sys.executable, "-I", "-c", "import asyncio; asyncio.run(asyncio.sleep(0))"
    assert_one_sentence(looptop("run", *isolated), 0, "No event loop", "-I")
    assert_one_sentence(looptop("run", "--max-lag", "100", *isolated), 1, "No event loop")
    assert_one_sentence(looptop("run", "false"), 1, "The command failed")


def test_a_script_without_its_interpreter_is_told_so(tmp_path):
    assert_one_sentence(looptop("run", write_program(tmp_path, "").name, cwd=tmp_path), 1, "interpreter first")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run"], 2, "no command"),
        (["run", "--", "no-such-\x1bcommand"], 1, r"no-such-\x1bcommand"),
        (["run", "--", "/etc/passwd"], 1, "permission denied"),
        (["run", "--threshold", "nan", "true"], 2, "--threshold"),
        (["run", "--duration", "-1", "true"], 2, "--duration"),
        (["run", "--app-root", "/no/such", "true"], 2, "/no/such"),
        (["demo", "--runtime", "trio"], 2, "uvloop"),
        (["attach", "uvicorn"], 2, "looptop ps"),
        (["dance"], 2, "dance"),
    ],
)
@pytest.mark.quick
def test_bad_usage(arguments, status, words):
    assert_one_sentence(looptop(*arguments), status, words)


@pytest.mark.parametrize("report", ["missing/report.json", "folder.json", "report.xyz", "/proc/report.json"])
def test_a_bad_report_path_is_found_before_the_run(tmp_path, report):
    (tmp_path / "folder.json").mkdir()
    assert_one_sentence(looptop("run", "--report", report, "--", "touch", "ran", cwd=tmp_path), 1, report)
    assert not (tmp_path / "ran").exists()


def test_an_old_report_survives_a_command_that_cannot_start(tmp_path):
    (report := tmp_path / "old.json").write_text("precious")
    assert looptop("run", "--report", report, "--", "no-such-command").returncode == 1
    assert report.read_text() == "precious"


def test_a_report_whose_folder_vanishes_is_saved_elsewhere(tmp_path):
    (folder := tmp_path / "out").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = looptop("run", "--report", folder / "r.json", "--", "rmdir", folder, env=environment)
    (spare,) = tmp_path.glob("*.json")
    assert done.returncode == 1
    assert str(spare) in done.stderr


def test_a_socket_folder_of_another_user_is_refused(socket_folder, monkeypatch):
    if os.geteuid() == 0:
        os.chown(socket_folder, 12345, -1)
    else:
        monkeypatch.setenv("LOOPTOP_DIR", "/usr")
    assert_one_sentence(looptop("run", "true"), 1, "belongs to user", "LOOPTOP_DIR")


def test_only_stale_sockets_are_swept(socket_folder):
    with socket.socket(socket.AF_UNIX) as stale, socket.socket(socket.AF_UNIX) as live:
        stale.bind(str(socket_folder / "99999998.sock"))
        live.bind(str(socket_folder / "99999999.sock"))
        live.listen()
        (socket_folder / "99999997.sock").write_text("not a socket")
        looptop("run", "true")
    assert sorted(path.name for path in socket_folder.iterdir()) == ["99999997.sock", "99999999.sock"]


def test_few_open_files_are_raised_for_looptop_and_not_for_the_command(tmp_path):
    source = """
        import resource
        print(resource.getrlimit(resource.RLIMIT_NOFILE)[0], flush=True)
        for _ in range(10):
            if not os.fork():
                run(asyncio.sleep(3))
                os._exit(0)
        for _ in range(10):
            os.wait()
    """
    few = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (40, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    watched = watch(tmp_path, sys.executable, write_program(tmp_path, source), preexec_fn=few)
    assert (watched.status, watched.stdout, len(watched.report["loops"])) == (0, "40\n", 10), watched.stderr


@pytest.mark.parametrize("name", ["Bun", "Deno"])
def test_another_javascript_runtime_is_named_as_unsupported(tmp_path, spawn, name):
    program = shutil.copy(shutil.which("sleep"), tmp_path / name.lower())
    assert_one_sentence(looptop("run", program, 0), 0, f"does not support {name}")
    assert_one_sentence(looptop("run", "--duration", 1, "sh", "-c", f"{program} 9; true"), 0, f"support {name}")
    assert_one_sentence(looptop("attach", spawn([program, 60]).pid, "--inject"), 1, f"does not support {name}")
