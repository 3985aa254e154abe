"""A task goes from Claude Code, by way of a person in a browser, to Codex on another machine, which finishes it."""

import re

from harness import launch_chromium
from playwright.sync_api import sync_playwright

from agent_hosts import ClaudeCode, Codex
from workstation import until

GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def share_repository(first, second):
    origin = str(first.home / "origin")
    (first.checkout / ".gitignore").write_text("*.log\n")
    first.run(*GIT, "add", ".gitignore")
    first.run(*GIT, "commit", "--quiet", "--message=Start")
    first.run(*GIT, "clone", "--quiet", "--bare", ".", origin)
    for machine in [first, second]:
        machine.run(*GIT, "remote", "add", "origin", origin)
        machine.run(*GIT, "fetch", "--quiet", "origin", "HEAD:refs/remotes/origin/trunk")
    second.run(*GIT, "reset", "--quiet", "--hard", "origin/trunk")


def test_a_task_a_question_for_a_person_and_a_handoff_with_its_changes_and_a_log(workstation, install):
    laptop, desk = map(workstation, ["laptop", "desk"])
    share_repository(laptop, desk)
    claude, codex = install(ClaudeCode, laptop), install(Codex, desk)
    claude.set_up("--role", "coder")
    codex.set_up("--role", "finisher")
    codex_terminal = codex.open()
    finisher = desk.address()
    task = laptop.json("task", "add", "Round the refunds", "--role", "coder", "--paths", "refunds.txt")["id"]

    def write_what_was_chosen(request):
        return claude.create("refunds.txt", "round " + re.search(r"\]\n(up|down)\n\[end hive", request.result)[1])

    handed_off, of_claude = claude.script(
        [
            claude.tool("task", action="next"),
            claude.tool("ask", to="@*/human", text="Which way do refunds round?", choices=["up", "down"]),
            write_what_was_chosen,
            claude.shell("echo 'the total is missing' > test.log"),
            claude.tool(
                "handoff",
                action="offer",
                to="@*/finisher",
                text="Add the total",
                with_changes=True,
                attach=["test.log"],
            ),
        ]
    )

    def on_the_offer(tool, **arguments):
        return lambda request: codex.tool(tool, id=re.search(f"handoff accept ({ID})", request.text)[1], **arguments)

    def finish(request):
        worktree = re.search(r"The work is in (\S+)\. ", request.text)[1]
        log = re.search(r"/[\w./-]+/received/[\w-]+/test\.log", request.result)[0]
        return codex.shell(f"cat {log} >> {worktree}/refunds.txt")

    finished, of_codex = codex.script(
        [
            on_the_offer("handoff", action="accept"),
            on_the_offer("log", save=True),
            finish,
            on_the_offer("handoff", action="done", text="The total is in"),
        ]
    )

    terminal = claude.open()
    with sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 390, "height": 800})
        page.goto(laptop.json("dashboard")["url"])
        terminal.type("Take the next task.")
        page.get_by_role("button", name="down", exact=True).click(timeout=90_000)
        terminal.wait_for(handed_off)
    assert "Round the refunds" in of_claude[0]
    codex_terminal.wait_for(finished)

    def the_task():
        return next(it for it in laptop.json("task", "list")["tasks"] if it["id"] == task)

    until("the task is done", lambda: the_task()["state"] == "done")
    assert the_task()["worker"] == finisher, of_codex
    [worktree] = re.findall(
        r"worktree (\S+)\n.*\nbranch refs/heads/hive/", desk.run(*GIT, "worktree", "list", "--porcelain").stdout
    )
    assert desk.run("cat", f"{worktree}/refunds.txt").stdout == "round down\nthe total is missing\n", of_codex
    assert desk.run(*GIT, "status", "--porcelain").stdout == ""
    assert (laptop.checkout / "refunds.txt").read_text() == "round down\n"
    assert laptop.json("lease", "list")["leases"] == []
    claude.wait_until_given("The total is in")
