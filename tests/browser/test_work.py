"""Workers, and acting on tasks, leases and notes."""

import pytest
from playwright.sync_api import expect


@pytest.fixture(params=["visit", "visit_as_admin"])
def act(request):
    """A machine's session and an admin's write through different routes."""
    return request.getfixturevalue(request.param)


def choose(page, button, verb):
    page.get_by_role("button", name=button).click()
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def note(machine):
    [only] = machine.call("GET", "notes")["notes"]
    return only


def test_workers_show_their_state_their_files_and_their_task(machine, visit):
    states = {"ann": "working", "bob": "waiting", "cy": "idle", "di": None}
    machine.present(*({"worker": worker, "state": state} for worker, state in states.items()))
    machine.share("ann", "refunds", {"src/refund.rs": [(9, 2)]})
    machine.take("ann", machine.add_task("Add refunds"))
    workers = visit("workers").get_by_role("region", name="Workers")
    expect(workers).to_contain_text("1 working, 1 waiting, 1 idle, 1 present")
    for worker, state in states.items():
        row = workers.get_by_role("row").filter(has_text=f"/{worker}")
        expect(row.locator('[data-label="State"]')).to_have_text(state or "present")
        expect(row.locator('[data-label="Files"]')).to_have_text("src/refund.rs lines 10–11" if worker == "ann" else "")
        expect(row.locator('[data-label="Doing"]')).to_have_text("Task: Add refunds" if worker == "ann" else "")


def test_a_task_is_added_released_and_cancelled(machine, act):
    first = machine.add_task("Design the schema")
    machine.take("ann", first)
    page = act("tasks")
    expect(page.locator(".task")).to_contain_text([f"taken@{machine.name}/ann"])
    page.get_by_role("button", name="Add a task").click()
    page.get_by_label("What is to be done").fill("Write the migration")
    page.get_by_label("Priority").select_option("high")
    page.get_by_label("Role").fill("coder")
    page.get_by_label("Paths").fill("../outside")
    page.get_by_role("checkbox", name="Design the schema").check()
    page.get_by_role("button", name="Add task").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("a path inside the repository")
    page.get_by_label("Paths").fill("migrations\nsrc/db\n")
    page.route("**/{entries,messages}", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Add task").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("not answering")
    page.get_by_role("button", name="Add task").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    added = page.locator(".task").filter(has_text="Write the migration")
    for words in ["blockedhigh", "role coder", "path migrationspath src/db", "waits for Design the schema"]:
        expect(added).to_contain_text(words)
    assert machine.call("GET", "tasks")["total"] == 2

    choose(page, "Release: Design the schema", "Go back")
    assert machine.call("GET", f"tasks/{first}")["state"] == "taken"
    choose(page, "Release: Design the schema", "Release task")
    expect(page.locator(f'.task[data-id="{first}"]')).to_contain_text("openstalled")
    choose(page, "Cancel: Design the schema", "Cancel task")
    expect(added).to_contain_text("A prerequisite ended without being done")
    page.get_by_role("link", name="Stalled").click()
    expect(page.locator(".task .prose")).to_have_text(["Write the migration"])


def test_a_release_does_not_take_the_task_from_a_later_worker(machine, visit):
    task = machine.add_task("Port the parser")
    machine.take("ann", task)
    page = visit("tasks")
    page.get_by_role("button", name="Release: Port").click()
    machine.step("ann", "release", task=task, attempt=1)
    machine.take("bob", task, attempt=2)
    page.get_by_role("button", name="Release task").click()
    expect(page.get_by_role("alert")).to_contain_text(f"The task is taken by @{machine.name}/bob")


def test_a_long_queue_has_pages(machine, visit):
    add = {"worker": "w", "kind": "hive:task", "data": {"step": "add"}}
    machine.call("POST", "entries", {"entries": [{**add, "key": str(n), "body": f"n{n}"} for n in range(52)]})
    page = visit("tasks")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".task .prose")).to_have_text(["n50", "n51"])
    page.get_by_role("link", name="Previous").click()
    expect(page.get_by_text("1–50 of 52")).to_be_visible()


def test_a_person_cancels_another_machines_handoff(enrol, visit):
    enrol("desk").send("ann", "Soak test", kind="handoff", to="@*/tester", data={"step": "offer"})
    page = visit("tasks")
    choose(page, "Cancel: Soak test", "Cancel task")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.get_by_role("link", name="Leases & handoffs").click()
    expect(page.get_by_role("region", name="Handoffs").locator(".badge")).to_have_text("cancelled")


def test_a_lease_is_released_by_force_and_its_holder_is_told(machine, act):
    machine.lease("ann", "src/billing")
    page = act("leases")
    choose(page, "Release: src/billing", "Release lease")
    expect(page.get_by_text("Nothing is leased")).to_be_visible()
    assert [(entry["kind"], entry["to"]) for entry in machine.log()] == [("notice", f"@{machine.name}/ann")]


def test_a_stale_edit_of_a_note_is_a_conflict_that_the_next_edit_settles(machine, act):
    machine.send("ann", "Refunds first", kind="note", data={"name": "plan", "type": "decision"})
    page = act("notes")
    page.get_by_role("button", name="Edit: plan").click()
    expect(page.get_by_label("Text")).to_have_value("Refunds first")
    page.get_by_label("Text").fill("Mine")
    machine.send("ann", "Theirs", kind="note", data={"name": "plan", "type": "decision", "base_version": 1})
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Somebody changed plan first")).to_be_visible()
    expect(page.get_by_text("1 conflicting edit")).to_be_visible()
    assert (note(machine)["body"], [edit["body"] for edit in note(machine)["conflicts"]]) == ("Theirs", ["Mine"])

    page.get_by_role("button", name="Edit: plan").click()
    expect(page.get_by_role("dialog").locator("blockquote")).to_contain_text("Mine")
    page.get_by_label("Text").fill("Both")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("version 3")).to_be_visible()
    assert [note(machine)[field] for field in ["body", "type", "conflicts"]] == ["Both", "decision", []]

    choose(page, "Remove: plan", "Remove note")
    expect(page.get_by_text("No notes yet")).to_be_visible()
