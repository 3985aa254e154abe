import json
import subprocess
from datetime import datetime, timezone

from conftest import on_windows
from harness import Relay
from workstation import VAULT, until

RUN_KEY = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run"


def bodies(entries):
    return [entry["body"] for entry in entries]


def hook_commands(pc, file, key="command"):
    events = json.loads((pc.folder / file).read_text())["hooks"]
    return {event: groups[0].get("hooks", groups)[0][key] for event, groups in events.items()}


def event(pc, name, **fields):
    return json.dumps({"hook_event_name": name, "session_id": "one", "cwd": on_windows(pc.checkout), **fields})


def test_entries_cross_both_ways_through_a_connector_in_the_background(pc, peer):
    pc.hive("send", "--as", "ann", "naïve ✓")
    until("the connector has sent it", lambda: bodies(peer.log()) == ["naïve ✓"])
    peer.send("bob", "the answer", to="@pc/ann")
    assert bodies(pc.json("inbox", "--as", "ann", "--wait", "30s")["entries"]) == ["the answer"]
    status = pc.json("status")
    assert status["connected"] and status["vaults"][0]["links"][0]["path"] == on_windows(pc.checkout)


def test_it_joins_a_relay_that_has_its_own_certificate(new_pc):
    relay = Relay()
    relay.environment["HIVE_TLS_SELF_SIGNED"] = "true"
    with relay:
        new_pc.hive(*relay.cli("invite", "--vault", VAULT).split()[1:])
        new_pc.hive("send", "hello")
        new_pc.hive("flush")
        assert json.loads(relay.cli("vaults", "--json"))["vaults"][-1]["head"] == 1


def test_one_connector_runs_and_it_stops_cleanly_or_is_replaced_when_killed(pc, peer):
    first = pc.json("status")["connector"]["pid"]
    pc.hive("connect", check=False)
    assert "already running" in pc.complaints.read_text()
    assert pc.json("stop")["stopped"] and "stopped" in (pc.folder / "state/connector.log").read_text()
    second = pc.json("status")["connector"]["pid"]
    assert second and first
    pc.run("taskkill", "/f", "/pid", str(second))
    pc.hive("send", "after the kill")
    until("a new connector has sent it", lambda: bodies(peer.log()) == ["after the kill"])


def test_a_hook_runs_as_setup_wrote_it_and_its_output_closes_though_it_starts_the_connector(pc, peer):
    pc.hive("setup", "codex", "--role", "oracle")
    peer.send("bob", "the question", to="@pc/oracle")
    pc.catch_up()
    pc.hive("stop")
    command = hook_commands(pc, "codex/hooks.json")["SessionStart"]
    # Reading ends only when no process has the pipe open.
    assert "the question" in pc.batch(command, event(pc, "SessionStart")), pc.complaints.read_text()
    assert pc.json("status", "--no-autostart")["connector"]["running"]
    hosts = [it for it in pc.json("doctor")["findings"] if it["check"] == "hosts"]
    assert hosts and all(it["verdict"] != "failed" for it in hosts), hosts
    assert pc.json("setup", "codex")["files"] == []


def test_bash_and_powershell_read_the_same_command_as_the_same_words(pc, tmp_path):
    pc.hive("setup", "copilot")
    command = hook_commands(pc, "copilot/hooks/hive.json", "powershell")["sessionStart"]
    # These shells run on Linux, so a folder stands for the drive.
    program = tmp_path / pc.folder.name / "hive.exe"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\nexit 1\n')
    program.chmod(0o755)
    home = f"C:/{pc.folder.name}/state"
    for shell in [["bash", "-c"], ["pwsh", "-NoProfile", "-Command"]]:
        words = subprocess.check_output([*shell, command.replace("C:", str(tmp_path), 1)], text=True)
        assert words.splitlines() == ["hook", "copilot", "--event", "sessionStart", "--home", home]


def test_the_guard_knows_a_path_with_backslashes_in_another_letter_case(pc, peer):
    (pc.checkout / "src/billing").mkdir(parents=True)
    peer.lease("bob", "src/billing")
    file = on_windows(pc.checkout / "src/billing").upper() + r"\new.rs"
    edit = event(pc, "PreToolUse", tool_name="Write", tool_input={"file_path": file})
    assert "src/billing/new.rs" in until("it warns", lambda: pc.hive("hook", "claude-code", given=edit))
    (pc.checkout / "docs/api").mkdir(parents=True)
    pc.hive("lease", "acquire", r"docs\api")
    assert "docs/api" in [lease["resource"] for lease in peer.call("GET", "leases")["leases"]]


def test_the_mcp_server_sends_and_reads(pc, peer):
    server = pc.start(on_windows(pc.program), "mcp")

    def ask(method, **parameters):
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}),
            file=server.stdin,
            flush=True,
        )
        return json.loads(server.stdout.readline())["result"]

    client = {"name": "test", "version": "1"}
    assert VAULT in ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)["instructions"]
    assert not ask("tools/call", name="send", arguments={"text": "by tool"})["isError"]
    [sent] = until("it is on the relay", peer.log)
    peer.send("bob", "the answer", to=f"@pc/{sent['worker']}")
    assert "the answer" in ask("tools/call", name="inbox", arguments={"wait_seconds": 30})["content"][0]["text"]
    server.communicate()


def test_leanctxs_bus_is_read_and_written_in_its_spelling_of_paths(pc, peer):
    root = on_windows(pc.checkout).replace("\\", "/")
    now = datetime.now(timezone.utc).isoformat()
    # The connector stands in for the agent's process.
    agent = {"agent_id": "ann", "project_root": root, "pid": pc.json("status")["connector"]["pid"], "status": "Active"}
    post = {"id": "1", "from_agent": "ann", "category": "note", "message": "from the bus", "project_root": root}
    registry = {
        "agents": [{**agent, "started_at": now, "last_active": now}],
        "scratchpad": [{**post, "timestamp": now, "read_by": ["ann"]}],
    }
    file = pc.folder / "lean-ctx/agents/registry.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(registry))
    until("the post has crossed", lambda: bodies(peer.log()) == ["from the bus"])
    peer.send("bob", "to the bus", to="@pc/ann")
    until("it is on the bus", lambda: "to the bus" in file.read_text())
    assert json.loads(file.read_text())["scratchpad"][-1]["project_root"] == root


def test_the_service_starts_it_at_sign_in_and_uninstall_removes_everything(pc, relay):
    name = pc.json("service", "install")["installed"]
    assert "service start" in pc.run("reg", "query", RUN_KEY, "/v", name)
    pc.hive("stop")
    subprocess.run(["wineserver", "--kill"], check=True)
    subprocess.run(["wineserver", "--wait"], check=True)
    subprocess.run(["wineserver", "--persistent"], check=True)
    subprocess.run(["wineboot"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    until("it runs", lambda: pc.json("status", "--no-autostart")["connected"])

    for host in ["claude-code", "codex", "copilot"]:
        pc.hive("setup", host)
    assert pc.json("uninstall", "--purge")["left"] == [relay.url]
    assert name not in pc.run("reg", "query", RUN_KEY, check=False)
    assert sorted(path.name for path in pc.folder.iterdir()) == ["Payments", "hive.exe"]
