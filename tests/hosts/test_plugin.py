"""The plugin folder, installed with each host's own commands."""

import json
import shutil

from harness import ROOT

from agent_hosts import ClaudeCode, Codex


def install_plugin(host):
    desk = host.workstation
    for folder in [".claude-plugin", "plugin"]:
        shutil.copytree(ROOT / folder, desk.home / "hive" / folder)
    desk.run(host.program.name, "plugin", "marketplace", "add", str(desk.home / "hive"))
    desk.run(host.program.name, "plugin", "install" if isinstance(host, ClaudeCode) else "add", "hive@hive")


def test_it_gives_a_host_the_tools_and_the_hooks(host, peer):
    install_plugin(host)
    if isinstance(host, Codex):
        host.trust_hooks()
        send, allowed = host.tool("send", text="by tool"), ["--dangerously-bypass-approvals-and-sandbox"]
    else:
        send, allowed = ("mcp__plugin_hive_hive__send", {"text": "by tool"}), ["--allowedTools=mcp__plugin_hive_hive"]
    # With a note to show, the hook at the start says whom it takes the agent for.
    host.workstation.hive("note", "set", "plan", "Refunds first")
    host.run(lambda _: peer.send("for everybody") and send, options=allowed)
    host.workstation.hive("flush")
    assert host.times_given("for everybody") == 1
    [sent] = [entry for entry in peer.machine.log() if entry.get("body") == "by tool"]
    assert f"You are @desk/{sent['worker']} " in host.model.requests[-1].text


def test_beside_setup_it_doubles_nothing(host, peer):
    install_plugin(host)
    host.set_up("--role", "oracle")
    peer.send("the question", to="@desk/oracle")
    assert "@desk/" in host.run(host.tool("who"))[0]
    assert host.times_given("the question") == 1
    assert "plugin_hive" not in json.dumps(host.model.requests[-1])
