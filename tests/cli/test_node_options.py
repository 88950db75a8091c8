"""Node ignores the options in an app's files once NODE_OPTIONS is set, and that is how the agent is loaded."""

# ruff: noqa: F811

import json
import subprocess

import pytest

from tests.support.node import node, with_node  # noqa: F401
from tests.support.processes import assert_one_sentence, looptop, watch
from tests.support.versions import every_node  # noqa: F401

pytestmark = pytest.mark.slow

APP = """
const child = require("node:child_process").execFileSync(process.execPath, ["-p", "globalThis.preloaded"]);
console.log(globalThis.preloaded, require("node:v8").getHeapStatistics().heap_size_limit, String(child));
setTimeout(() => {}, 700);
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app.js").write_text(APP)
    for name in ("pre load.js", "preload.js"):
        (tmp_path / name).write_text("globalThis.preloaded = true;")
    (tmp_path / "old.env").write_text("NODE_OPTIONS=--max-old-space-size=77\n")
    options = """--max-old-space-size=123 --require "./pre load.js\""""
    (tmp_path / ".env").write_text(f"export NODE_OPTIONS='{options}' # ours\r\nKEY=\"a\nNODE_OPTIONS=--bad\n\"\n")
    (tmp_path / "node.config.json").write_text(json.dumps({"nodeOptions": {"require": ["./preload.js"]}}))
    (tmp_path / "package.json").write_text(json.dumps({"scripts": {"start": "node --env-file=.env app.js"}}))
    return tmp_path


def assert_same_with_and_without(folder, node, *command):
    options = {"cwd": folder, "env": with_node(node, npm_config_update_notifier="false")}
    alone = subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout
    assert alone.startswith("true")
    watched = watch(folder, *command, **options)
    assert (watched.stdout, "WITHOUT" in watched.stderr) == (alone, False)
    assert watched.report["loops"]


def has_flag(node, flag):
    return flag in subprocess.run([node, "--help"], capture_output=True, text=True, check=True).stdout


def test_those_in_a_file_are_kept(folder, every_node):
    assert_same_with_and_without(folder, every_node, "node", "--env-file=old.env", "--env-file", ".env", "app.js")
    if has_flag(every_node, "--experimental-default-config-file"):
        assert_same_with_and_without(folder, every_node, "node", "--experimental-default-config-file", "app.js")


@pytest.mark.parametrize("command", [["npm", "start", "--silent"], ["sh", "-c", "node --env-file=.env app.js"]])
def test_also_through_npm_or_a_shell(folder, command, node):
    assert_same_with_and_without(folder, node, *command)


def test_where_they_cannot_be_kept_it_says_so(folder, node):
    (folder / "start.sh").write_text("node --env-file=.env app.js")
    said = looptop("run", "sh", "start.sh", cwd=folder, env=with_node(node)).stderr
    assert "WITHOUT the app's own options (--max-old-space-size --require)" in said  # their values may be secret


def test_the_permission_model_is_found_wherever_it_is_asked_for(folder, every_node):
    flags = "--permission-audit", "--permission", "--experimental-permission"
    flag = next(flag for flag in flags if has_flag(every_node, f" {flag}"))
    (folder / "locked.env").write_text(f"NODE_OPTIONS={flag} --no-warnings")
    for words in ([flag, "--no-warnings"], ["--env-file=locked.env"]):
        done = looptop("run", "--", every_node, *words, "-p", "process.env.NODE_OPTIONS", cwd=folder)
        assert "boot.js" not in done.stdout
        assert_one_sentence(done, 0, "permission model")
