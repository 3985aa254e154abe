"""OpenCode's plugin, under a script that plays OpenCode. OpenCode itself is not run."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from workstation import TIMEOUT_SECONDS, VAULT, until


class OpenCode:
    """A session named `a/b` is a subagent of `a`."""

    def __init__(self, workstation):
        plugin = shutil.copy(workstation.home / ".config/opencode/plugin/hive.js", workstation.home / "hive.mjs")
        command = [
            "timeout",
            str(TIMEOUT_SECONDS),
            shutil.which("node"),
            Path(__file__).parent / "opencode/play.mjs",
            plugin,
        ]
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.process = subprocess.Popen(command, cwd=workstation.checkout, env=workstation.environment, **pipes)

    def read(self):
        return json.loads(self.process.stdout.readline())

    def call(self, hook, input, output=None):
        print(json.dumps({"hook": hook, "input": input, "output": output}), file=self.process.stdin)
        return self.read()["output"]

    def event(self, kind, **properties):
        assert self.call("event", {"event": {"type": kind, "properties": properties}}) is None

    def prompt(self, session):
        message = {"message": {"id": "m"}, "parts": [{"type": "text", "text": "work"}]}
        return " ".join(part["text"] for part in self.call("chat.message", {"sessionID": session}, message)["parts"])

    def after_tool(self, session):
        return self.call(
            "tool.execute.after", {"tool": "read", "sessionID": session, "callID": "c"}, {"output": "a file"}
        )["output"]


@pytest.fixture
def opencode(desk):
    desk.hive("setup", "opencode", "--role", "oracle")
    return OpenCode(desk)


def test_entries_come_with_a_prompt_and_after_a_tool_but_not_to_a_subagent(opencode, peer):
    opencode.event("session.created", info={"id": "a"})
    peer.send("first")
    assert "\nfirst\n[end hive" in opencode.prompt("a")
    peer.send("second")
    assert opencode.after_tool("a/helper") == "a file"
    shown = opencode.after_tool("a")
    assert shown.startswith("a file") and "\nsecond\n[end hive" in shown and "first" not in shown


def test_an_idle_session_is_prompted_and_its_commands_are_its_worker(opencode, desk, peer):
    opencode.event("session.created", info={"id": "a"})
    address = desk.address()
    opencode.event("session.created", info={"id": "b"})
    until("they are two workers", lambda: len(desk.agents()) == 2)
    opencode.event("session.idle", sessionID="a")
    peer.send("the question", to=address)
    wake = opencode.read()
    assert wake["prompted"] == "a" and "the question" not in json.dumps(wake)

    desk.environment |= opencode.call("shell.env", {"sessionID": "a"}, {"env": {}})["env"]
    assert "the question" in desk.hive("inbox")
    opencode.process.stdin.close()
    assert opencode.process.wait() == 0, "the other session's waker does not hold it"


def test_the_guard_stops_an_edit_by_throwing(opencode, desk, peer):
    desk.hive("link", VAULT, "--guard", "deny")
    assert peer.machine.lease("ann", "src")
    until("the desk knows the lease", lambda: desk.overlap("src")["leases"])

    def before_edit(path):
        call = {"tool": "edit", "sessionID": "a", "callID": "c"}
        return opencode.call("tool.execute.before", call, {"args": {"filePath": path}})

    assert "src/a.rs is leased to @peer/ann" in before_edit("src/a.rs")["thrown"]
    assert "thrown" not in before_edit("README.md")


def test_nothing_fails_once_hive_is_gone(opencode, desk):
    (desk.home / "bin/hive").unlink()
    opencode.event("session.idle", sessionID="a")
    assert (opencode.prompt("a"), opencode.after_tool("a")) == ("work", "a file")
