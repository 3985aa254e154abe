"""The page that a vault opens on."""

import re

from harness import Run
from playwright.sync_api import expect


def count(page):
    return page.get_by_role("navigation").locator(".count")


def question(page, id):
    return page.locator(f'.question[data-id="{id}"]')


def replies(machine, id):
    return [entry for entry in machine.log() if entry.get("reply_to") == id]


def test_it_opens_on_questions_and_a_double_click_sends_one_answer(machine, enrol, browse):
    desk = enrol("desk")
    page = browse(machine.sign_in_link(), viewport={"width": 360, "height": 740})
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    desk.ask("coder", "For another machine's people", ["ok"], to=f"@{desk.name}/human")
    first, second = (desk.ask("coder", text, ["Ship it", "Wait"]) for text in ["Ship refunds?", "Ship webhooks?"])
    expect(count(page)).to_have_text("2")

    question(page, first).get_by_role("button", name="Ship it").dblclick()
    expect(question(page, first)).to_contain_text("You answered: Ship it")
    expect(count(page)).to_have_text("1")
    [answer] = replies(desk, first)
    assert (answer["body"], answer["to"], answer["role"]) == ("Ship it", f"@{desk.name}/coder", "human")
    assert replies(desk, second) == []

    desk.send("someone", "Wait", role="human", reply_to=second)
    expect(question(page, second)).to_have_count(0)
    expect(count(page)).to_be_hidden()


def test_a_written_answer_survives_new_questions_and_stays_private(machine, enrol, visit):
    desk, outsider = enrol("desk"), enrol("outsider")
    secret = desk.ask("coder", "Which account?", [], to=f"@{machine.name}/human", privacy="private")
    page = visit("")
    page.get_by_role("textbox", name="Answer").fill("The sandbox")
    later = desk.ask("tester", "And the port?", ["7878"])
    expect(question(page, later)).to_be_visible()
    page.keyboard.type(" one")
    page.keyboard.press("Enter")
    expect(question(page, secret)).to_contain_text("You answered: The sandbox one")
    assert [entry["privacy"] for entry in replies(desk, secret)] == ["private"]
    assert replies(outsider, secret) == []


def test_after_a_lost_response_no_choice_sends_a_second_answer(machine, enrol, visit):
    desk = enrol("desk")
    repeated, changed = (desk.ask("coder", text, ["yes", "no"]) for text in ["Rebase?", "Squash?"])
    page = visit("")
    for id, retry, words in [(repeated, "yes", "You answered: yes"), (changed, "no", "You had already answered")]:
        page.route("**/entries", lambda route: (route.fetch(), route.abort()), times=1)
        question(page, id).get_by_role("button", name="yes").click()
        expect(question(page, id).get_by_role("alert")).to_contain_text("not answering")
        question(page, id).get_by_role("button", name=retry).click()
        expect(question(page, id)).to_contain_text(words)
        assert [entry["body"] for entry in replies(desk, id)] == ["yes"]


def test_other_entries_are_replied_to_or_dismissed(machine, enrol, visit):
    desk = enrol("desk")
    read, answered = (desk.send("coder", text, to="@*/human") for text in ["Deployed.", "The key expires soon."])
    page = visit("")
    question(page, read).get_by_role("button", name="Dismiss").click()
    expect(count(page)).to_have_text("1")
    question(page, answered).get_by_role("textbox", name="Reply").fill("Renewed")
    question(page, answered).get_by_role("button", name="Send").click()
    expect(count(page)).to_be_hidden()
    assert replies(desk, read) == [] and desk.call("GET", f"entries/{read}/receipts")["read"]
    assert [entry["body"] for entry in replies(desk, answered)] == ["Renewed"]


def test_an_admin_answers_and_can_dismiss_a_question_whose_machine_has_left(relay, machine, enrol, visit_as_admin):
    gone = enrol("gone")
    asked, orphan = (asker.ask("coder", "Ship it?", ["yes"]) for asker in [machine, gone])
    remark = machine.send("coder", "Deployed.", to="@*/human")
    relay.cli("revoke", gone.name)
    page = visit_as_admin("")
    question(page, asked).get_by_role("button", name="yes").click()
    question(page, remark).get_by_role("button", name="Dismiss").click()
    expect(count(page)).to_have_text("1")
    assert [(entry["machine"], entry["body"]) for entry in replies(machine, asked)] == [("hive", "yes")]

    question(page, orphan).get_by_role("button", name="yes").click()
    expect(page.get_by_role("alert")).to_contain_text(f"no machine named {gone.name}")
    question(page, orphan).get_by_role("button", name="Dismiss").click()
    expect(count(page)).to_be_hidden()


def test_a_read_only_viewer_sees_everything_and_can_act_on_nothing(relay, machine, browse):
    machine.ask("coder", "Ship it?", ["yes"])
    machine.take("coder", machine.add_task("Port the parser", paths=["src/parser"]))
    machine.send("coder", "Refunds first", kind="note", data={"name": "plan"})
    page = browse(relay.cli("dashboard", "--vault", machine.vault))
    expect(page.get_by_role("button", name="yes")).to_be_disabled()
    for tab, words in [("needs", "Ship it?"), ("tasks", "Port the"), ("leases", "src/parser"), ("notes", "Refunds")]:
        page.goto(f"{relay.url}/dashboard/#/vaults/{machine.vault}/{tab}")
        expect(page.locator("main")).to_contain_text(words)
        expect(page.locator("main :is(button:enabled, input)")).to_have_count(0)


def test_stalled_tasks_stalled_runs_and_conflicts_are_counted_on_every_tab(machine, enrol, visit):
    desk = enrol("desk")
    stranded = machine.add_task("Port the parser")
    desk.take("coder", stranded)
    desk.step("coder", "reclaim", task=stranded, attempt=1)
    machine.add_task("Merely open")
    Run(machine, "Nobody started", [desk], reviewer=machine, verifier=machine)
    won = Run(machine, "Has a winner", [machine], reviewer=desk, verifier=desk)
    won.submit(machine, b"change")
    won.review(machine, "approve", "Fine")
    won.check(machine, 1, "ok")
    files = {"a.rs": [(9, 2)], "shared.rs": [(1, 1)]}
    bob = desk.share("bob", "ledger", files, [("a.rs", machine.share("ann", "refunds", files))])

    page = visit("notes")
    expect(count(page)).to_have_text("4")
    page.get_by_role("link", name="Needs you").click()
    expect(page.get_by_role("region", name="Stalled tasks").locator(".prose")).to_have_text(["Port the parser"])
    runs = page.get_by_role("region", name="Stalled runs").locator("li")
    expect(runs).to_contain_text([f"turn of @{desk.name} to implement", f"hive run apply {won.id}"])
    expect(page.get_by_role("region", name="Predicted conflicts").locator("code")).to_have_text(["a.rs"])

    desk.present({"worker": "coder"})
    desk.call("DELETE", f"worktrees/{bob['id']}")
    page.get_by_role("button", name="Cancel: Port the parser").click()
    page.get_by_role("button", name="Cancel task").click()
    expect(count(page)).to_have_text("1")
    expect(runs).to_contain_text(["Has a winner"])


def test_with_several_vaults_the_list_puts_those_that_need_the_viewer_first(relay, machine, browse):
    asker = relay.machine(f"z-{machine.vault}", f"z-{machine.name}")
    relay.cli("add-member", asker.vault, machine.name)
    asker.ask("coder", "Ship it?", ["yes"])
    page = browse(machine.sign_in_link())
    expect(page.locator(".vault h2")).to_have_text([asker.vault, machine.vault])
    expect(page.locator(".vault .count")).to_have_text(["Needs you: 1"])
    page.get_by_role("link", name=re.compile(f"^{asker.vault}")).click()
    expect(page.get_by_role("button", name="yes")).to_be_visible()
