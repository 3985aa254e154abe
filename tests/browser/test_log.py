"""The live log, and sending from it."""

from playwright.sync_api import expect


def bodies(page):
    return page.locator(".entry .prose")


def send(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.get_by_role("button", name="Send").click()


def test_replies_join_their_thread_as_they_arrive_and_filters_keep_the_context(machine, enrol, visit):
    desk = enrol("desk")
    question = machine.send("asker", "Which port?")
    machine.send("other", "Unrelated", kind="deploy")
    page = visit("log")
    expect(bodies(page)).to_have_text(["Unrelated", "Which port?"])
    page.get_by_text("Details").last.click()
    desk.send("helper", "7878", reply_to=question)
    expect(page.locator(".thread").first.locator(".prose")).to_have_text(["Which port?", "7878"])
    expect(page.get_by_text(question)).to_be_visible()

    page.get_by_label("Search").fill("HELPER")
    expect(bodies(page)).to_have_text(["Which port?", "7878"])
    page.get_by_label("Kind").select_option("deploy")
    page.reload()
    page.get_by_role("link", name="Clear them").click()
    expect(bodies(page)).to_have_count(3)


def test_a_long_thread_is_folded_but_hides_no_match(machine, visit):
    first = machine.send("w", "start")
    for word in ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"]:
        machine.send("w", word, reply_to=first)
    expect(bodies(visit("log?q=bravo"))).to_have_text(["start", "bravo"])
    page = visit("log")
    expect(bodies(page)).to_have_text(["start", "delta", "echo", "foxtrot"])
    page.get_by_role("button", name="Show 3 more replies").click()
    expect(bodies(page)).to_have_count(7)


def test_earlier_entries_and_an_old_parent_are_fetched_on_request(machine, visit):
    first = machine.send("w", "The very first")
    machine.call("POST", "entries", {"entries": [{"key": str(n), "worker": "w", "body": f"n{n}"} for n in range(248)]})
    machine.send("w", "A late answer", reply_to=first)
    page = visit("log")
    expect(bodies(page)).to_have_count(100)
    page.get_by_role("button", name="Show it").click()
    expect(bodies(page).first).to_have_text("The very first")
    for count in [201, 250]:
        page.get_by_role("button", name="Show earlier").click()
        expect(bodies(page)).to_have_count(count)
    expect(page.get_by_role("button", name="Show earlier")).to_be_hidden()


def test_a_person_sends_to_a_worker_picked_from_the_roster(machine, enrol, visit):
    desk = enrol("desk")
    desk.present({"worker": "codex-1"})
    page = visit("workers")
    page.get_by_role("link", name=f"Message: @{desk.name}/codex-1").click()
    page.keyboard.type("Please rebase")
    page.keyboard.press("Control+Enter")
    expect(bodies(page)).to_have_text(["Please rebase"])
    [entry] = desk.log()
    assert (entry["machine"], entry["worker"], entry["to"]) == (machine.name, "dashboard", f"@{desk.name}/codex-1")


def test_a_reply_to_a_private_entry_stays_private(machine, enrol, visit):
    desk, outsider = enrol("desk"), enrol("outsider")
    secret = desk.send("w", "Between us", to=f"@{machine.name}", privacy="private")
    page = visit("log")
    page.get_by_role("button", name="Reply").click()
    send(page, "Understood")
    expect(bodies(page)).to_have_text(["Between us", "Understood"])
    assert desk.log()[-1]["reply_to"] == secret
    assert outsider.log() == []


def test_a_reply_in_the_log_is_a_persons_answer(machine, enrol, visit):
    enrol("desk").ask("coder", "Ship it?", ["yes", "no"])
    page = visit("log")
    expect(page.locator(".entry .badge")).to_have_text(["question", "yes", "no"])
    page.get_by_role("button", name="Reply").click()
    send(page, "Tomorrow")
    expect(page.get_by_text("Sent as #2.")).to_be_visible()
    assert machine.call("GET", "questions")["entries"] == []


def test_an_attachment_is_a_link_that_downloads_it(machine, visit):
    machine.attach("w", "The trace", "trace.html", b"<b>" * 1024)
    page = visit("log")
    with page.expect_download() as download:
        page.get_by_role("link", name="trace.html 3 KiB").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("trace.html", b"<b>" * 1024)


def test_hives_own_kinds_are_named_and_a_tasks_steps_form_a_thread(machine, visit):
    task = machine.add_task("Port the parser")
    machine.send("w", "The tests need Postgres", kind="hive:memory", data={"source": "knowledge"})
    machine.send("w", "It has finished without answering.", kind="hive:unanswered", data={"reason": "finished"})
    machine.take("w", task)
    labels = ["task: add", "task: take", "unanswered", "memory: knowledge"]
    expect(visit("log").locator(".entry .badge")).to_have_text(labels)


def test_a_refused_message_is_kept_and_a_lost_answer_does_not_store_it_twice(machine, visit):
    page = visit("log?to=@nowhere")
    send(page, "Only once")
    expect(page.get_by_role("alert")).to_contain_text("no machine named nowhere")
    page.get_by_role("combobox", name="To", exact=True).fill("")
    page.route("**/entries", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("Sent as #1.")).to_be_visible()
    assert [entry["body"] for entry in machine.log()] == ["Only once"]


def test_the_log_resumes_after_a_restart_without_gaps_or_repeats(relay, machine, visit):
    machine.send("w", "before")
    page = visit("log")
    expect(bodies(page)).to_have_text(["before"])
    page.get_by_role("textbox", name="Message").fill("A draft")
    relay.stop()
    try:
        expect(page.locator(".status")).to_have_text("Reconnecting…")
    finally:
        relay.start()
    machine.send("w", "after")
    expect(bodies(page)).to_have_text(["after", "before"])
    expect(page.locator(".status")).to_have_text("Live")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("A draft")


def test_the_log_starts_afresh_after_a_database_restore(relay, machine, visit):
    machine.send("w", "kept")
    page = visit("log")
    relay.cli("backup", relay.folder / "backup")
    machine.send("w", "lost")
    expect(bodies(page)).to_have_text(["lost", "kept"])
    relay.stop()
    relay.environment["HIVE_RELAY_DATA_DIR"] = str(relay.folder / "restored")
    relay.cli("restore", relay.folder / "backup")
    relay.start()
    machine.send("w", "new")
    expect(bodies(page)).to_have_text(["new", "kept"])
