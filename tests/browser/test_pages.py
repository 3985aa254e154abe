"""Every page, with sample data and with none."""

import re

import pytest
import sample
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

# Each page, and words that it shows once the sample data is drawn.
PAGES = {
    "": "Unusual: ",
    "access": "Open invites",
    "vaults/payments": "Keep it for 7 days",
    "vaults/payments/tasks": "waits for Support partial refunds",
    "vaults/payments/friction": "When it stood out",
    "vaults/payments/radar": "2 with a conflict",
    "vaults/payments/log": "Fixed, with a test for the race.",
    "vaults/payments/workers": "entries behind",
    "vaults/payments/leases": "answered by@cloud/codex-2",
    "vaults/payments/notes": "Amounts are integer minor units.",
    "vaults/payments/runs": "Make refunds idempotent",
}
EMPTY_TABS = {
    "needs": "hive ask",
    "tasks": "hive task next",
    "friction": "hive doctor",
    "radar": "--radar on",
    "log": "hive send",
    "workers": "hive setup",
    "leases": "hive lease acquire",
    "notes": "hive note set",
    "runs": "hive run",
}


@pytest.fixture(scope="module", autouse=True)
def sample_data(relay):
    sample.fill(relay)


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def too_small_for_a_finger(page):
    return page.locator("button:not(.skip), .button, nav a, select, input:not([type=checkbox]), summary").evaluate_all(
        """controls => controls.filter(control => {
            const {width, height} = control.getBoundingClientRect();
            return control.checkVisibility() && Math.min(width, height) < 43.5;
        }).map(control => control.outerHTML)"""
    )


@pytest.mark.parametrize("scheme, width", [("light", 1280), ("dark", 360)])
def test_every_page_is_accessible_fits_the_screen_and_asks_only_the_relay(relay, browse, scheme, width):
    page = browse("about:blank", color_scheme=scheme, viewport={"width": width, "height": 800})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(relay.cli("dashboard"))
    for path, words in PAGES.items():
        page.goto(f"{relay.url}/dashboard/#/{path}")
        expect(page.locator("main")).to_contain_text(words)
        # axe would fetch the style sheets for rules that are not enabled.
        audit = Axe().run(page, options={"preload": False, "resultTypes": ["violations"]})
        assert audit.violations_count == 0, f"{path}: {audit.generate_report()}"
        assert not overflows(page), path
        assert width > 720 or too_small_for_a_finger(page) == [], path
    assert asked and all(url.startswith(relay.url) for url in asked)


def test_a_run_shows_its_candidates_reviews_checks_and_verdict(relay, browse):
    page = browse(relay.cli("dashboard") + "#/vaults/payments/runs", viewport={"width": 360, "height": 800})
    page.get_by_role("link", name="Make refunds idempotent").click()
    expect(page.get_by_role("region", name="Verdict").locator("li")).to_have_text(
        [re.compile("^@laptop winner .*smallest diff"), re.compile("^@desk .*larger diff")]
    )
    rival = page.get_by_role("region", name="@desk")
    for disclosure in ["Output", "1 earlier submission"]:
        rival.get_by_text(disclosure).click()
    for words in ["qualified", "Correct now.", "+118 −12 in 3 files", "214 passed", "The cache forgets"]:
        expect(rival.get_by_text(words)).to_be_visible()
    assert not overflows(page)


def test_the_longest_names_fit_a_phone(machine, visit):
    worker = "w" * 128
    machine.present({"worker": worker, "status": "s" * 256, "branch": "b" * 256})
    machine.send(worker, "x" * 5000, category="c" * 64, kind="k" * 64)
    assert machine.lease("holder", "r" * 512) and not machine.lease(worker, "r" * 512)
    machine.ask(worker, "q" * 500, ["c" * 100])
    machine.attach(worker, "", "f" * 255, b"file", to="@*/human")
    machine.take(worker, machine.add_task("t" * 500, paths=["p" * 512]))
    machine.share(worker, "b" * 256, {"p" * 512: [(1, 1)]}, [("p" * 512, None)])
    page = visit("", viewport={"width": 360, "height": 800})
    tabs = {"Needs you": "f" * 255, "Friction": worker, "Log": "x" * 500, "Workers": "s" * 256, "Leases": "r" * 512}
    for tab, words in {**tabs, "Tasks": "t" * 500}.items():
        page.get_by_role("navigation").get_by_role("link", name=tab).click()
        expect(page.locator("main")).to_contain_text(words)
        assert not overflows(page), tab
    page.get_by_role("button", name="Add a task").click()
    expect(page.get_by_role("button", name="Add task")).to_be_in_viewport(ratio=1)
    assert page.get_by_role("dialog").evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
    assert too_small_for_a_finger(page) == []


def test_empty_tabs_say_what_to_do(relay, machine, visit):
    page = visit("friction")
    for tab, command in EMPTY_TABS.items():
        page.goto(f"{relay.url}/dashboard/#/vaults/{machine.vault}/{tab}")
        expect(page.locator(".empty code").first).to_contain_text(command)


def test_a_tab_follows_changes_without_a_reload(machine, visit):
    page = visit("leases")
    expect(page.get_by_text("Nothing is leased")).to_be_visible()
    machine.lease("w", "src/billing")
    expect(page.get_by_role("cell", name=f"@{machine.name}/w")).to_be_visible()


def test_the_theme_follows_the_system_until_one_is_chosen(visit):
    page = visit("notes", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 18, 17)")
    page.get_by_label("Theme").select_option("light")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 246, 243)")
