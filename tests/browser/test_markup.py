"""Whatever an agent writes is shown as the text that it is."""

import pytest
from harness import Run, hours_ago
from playwright.sync_api import Error, expect


def markup(field):
    """Short enough for the shortest field, and valid as a path."""
    return f"\"'><img src=x onerror=alert(1)><b id=planted>{field}"


def shows_as_text(page, *fields):
    for field in fields:
        expect(page.locator("main")).to_contain_text(markup(field))
    expect(page.locator("#planted, main img")).to_have_count(0)


def test_entries(machine, visit):
    machine.send(
        "w",
        markup("body"),
        **{field: markup(field) for field in ["key", "role", "category"]},
        kind="custom",
        metadata={markup("name"): markup("value")},
        data={"step": markup("step"), markup("field"): [markup("data")]},
    )
    machine.send("w", "x" * 700 + markup("folded"))
    page = visit("log")
    page.get_by_text("Details").last.click()
    shows_as_text(page, "body", "key", "role", "category", "name", "value", "step", "field", "data", "folded")


def test_workers_leases_handoffs_and_notes(machine, visit):
    machine.present({"worker": "w", "status": markup("status"), "branch": markup("branch")})
    assert machine.lease("w", markup("resource")) and not machine.lease("rival", markup("resource"))
    offer = {"step": "offer", "branch": markup("branch"), "commit": markup("commit"), "leases": [markup("resource")]}
    machine.send("w", markup("summary"), kind="handoff", to="@*/tester", data=offer)
    for worker, field in [("w", "note"), ("rival", "conflict")]:
        machine.send(worker, markup(field), kind="note", data={"name": "plan"})
    shows_as_text(visit("workers"), "status", "branch")
    shows_as_text(visit("leases"), "resource", "summary", "branch", "commit")
    shows_as_text(visit("notes"), "note", "conflict")
    shows_as_text(visit("friction"), "resource")


def test_questions_tasks_and_attachments(machine, visit):
    machine.ask("w", markup("question"), [markup("choice")])
    machine.attach("w", "", markup("file"), b"file", to="@*/human")
    machine.add_task(markup("task"), paths=[markup("path")])
    page = visit("")
    shows_as_text(page, "question", "choice", "file")
    page.get_by_role("link", name="Tasks", exact=True).click()
    shows_as_text(page, "task", "path")
    page.get_by_role("link", name="Log", exact=True).click()
    shows_as_text(page, "question", "choice", "file", "task")


def test_questions_and_attachments_of_an_odd_shape_are_plain_messages(machine, visit):
    files = [None, 5, {"name": "a", "size": 1, "sha256": "../../../notes"}]
    for data in [{"question": {"choices": [{"href": "x"}]}}, {"question": 1, "attachments": 1}, {"attachments": files}]:
        machine.send("w", "odd", to="@*/human", data=data)
    page = visit("")
    expect(page.get_by_role("button", name="Dismiss")).to_have_count(3)
    expect(page.locator(".choices, .attachments")).to_have_count(0)


def test_worktrees(machine, visit):
    machine.share("w", markup("branch"), {markup("path"): [(1, 1)]}, [(markup("path"), None)])
    shows_as_text(visit("radar"), "branch", "path")
    shows_as_text(visit("friction"), "path")


def test_runs(machine, enrol, visit):
    judge = enrol("judge")
    run = Run(machine, markup("task"), [machine], reviewer=judge, verifier=judge, protected=[markup("protected")])
    run.submit(machine, b"change")
    run.review(machine, "approve", markup("comment"))
    run.check(machine, 1, markup("output"), [markup("edit")])
    shows_as_text(visit("runs"), "task")
    shows_as_text(visit(f"runs?run={run.id}"), "task", "protected", "comment", "output", "edit")


def test_the_address(visit):
    shows_as_text(visit(f"friction?worker={markup('worker')}"), "worker")
    shows_as_text(visit(f"log?kind={markup('kind')}&q={markup('q')}&to={markup('to')}"), "kind")


def test_a_link_cannot_put_a_path_in_place_of_a_vaults_name(relay, browse):
    page = browse(relay.cli("dashboard") + r"#/vaults/..\invites#/log")
    expect(page.get_by_role("heading", name="Not found")).to_be_visible()


def test_controls_and_direction_marks_are_written_out(machine, visit):
    machine.send("w", "a\0b\x1b[2Jc\u202egpj.exe")
    expect(visit("log").locator(".prose")).to_have_text(r"a\u{0}b\u{1b}[2Jc\u{202e}gpj.exe")


def test_names_that_mean_something_to_javascript_and_odd_data(machine, visit):
    machine.report([(hours_ago(1), "toString", "constructor", "constructor", 3)])
    for data in [0, "text", [1], {"step": {"href": "x"}, "name": 5}]:
        machine.send("constructor", "odd", kind="constructor", data=data)
    expect(visit("friction").locator(".drilldown li")).to_contain_text("toString3constructor 3")
    expect(visit("log").locator(".entry .badge")).to_have_text(["constructor"] * 4)


def test_the_browser_itself_refuses_to_parse_a_string_as_markup(visit):
    with pytest.raises(Error, match="TrustedHTML"):
        visit("log").evaluate("document.body.innerHTML = '<b>bold</b>'")
