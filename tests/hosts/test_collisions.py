"""The guard and the radar, as a model meets them."""

import pytest

from agent_hosts import ClaudeCode, Codex, Copilot
from workstation import VAULT, until

EDITING = {Codex: ["--sandbox", "workspace-write"]}


@pytest.fixture(params=[ClaudeCode, Codex, Copilot], ids=lambda kind: kind.name)
def editor(request, install, desk):
    return install(request.param, desk).set_up()


def lease_notes(peer, desk):
    assert peer.machine.lease("ann", "notes.txt")
    until("the desk knows the lease", lambda: desk.overlap("notes.txt")["leases"])


def report_to_holder(peer):
    [entry] = until("the holder is told", peer.machine.log)
    assert entry["to"] == "@peer/ann"
    return entry["body"]


def test_an_edit_under_a_lease_goes_through_with_a_warning(editor, desk, peer):
    lease_notes(peer, desk)
    editor.run(editor.create("notes.txt", "mine"), options=EDITING.get(type(editor), ()))
    assert (desk.checkout / "notes.txt").read_text() == "mine\n"
    assert editor.model.requests[1].text.count("notes.txt is leased to @peer/ann") == 1
    assert "is editing notes.txt" in report_to_holder(peer)


def test_deny_stops_that_edit_and_no_other(editor, desk, peer):
    desk.hive("link", VAULT, "--guard", "deny")
    lease_notes(peer, desk)
    steps = [editor.create("notes.txt", "mine"), editor.create("free.txt", "mine")]
    refusal, _ = editor.run(*steps, options=EDITING.get(type(editor), ()))
    assert "notes.txt is leased to @peer/ann" in refusal
    assert [file.name for file in desk.checkout.glob("*.txt")] == ["free.txt"]
    assert "was stopped from editing notes.txt" in report_to_holder(peer)


def test_a_model_hears_of_a_conflict_at_its_next_step_and_so_does_the_other_side(editor, desk, workstation):
    laptop = workstation("laptop")
    desk.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-mStart")
    laptop.run("git", "pull", str(desk.checkout))
    (laptop.checkout / "plan.txt").write_text("theirs\n")
    laptop.overlap()
    heard = []

    def once_the_laptop_has_heard(_):
        heard.append(laptop.hive("inbox", "--wait", "30s"))
        return editor.shell("true")

    editor.run(editor.create("plan.txt", "mine"), once_the_laptop_has_heard, options=EDITING.get(type(editor), ()))
    assert f"plan.txt, line 1, with @desk/{editor.program.name}-" in heard[0]
    assert editor.model.requests[2].text.count("plan.txt, line 1, with @laptop/dev") == 1
