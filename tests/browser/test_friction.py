"""The friction tab."""

import re
from datetime import timedelta
from zoneinfo import ZoneInfo

from harness import HOUR, hours_ago
from playwright.sync_api import expect


def cell(page, hour):
    return page.locator(f'.heat [data-key="{int(hour.timestamp() * 1000)}"]')


def report_a_spike(machine):
    """One signal in every hour that a window of 30 days may touch, and 30 more 26 hours ago."""
    hours = [hours_ago(back) for back in range(-1, 730)]
    spike = [
        (hours_ago(26), "fixer", "tester", "claim_refused_role", 30),
        (hours_ago(26), "idler", None, "wait_timeout", 99),
    ]
    steady = [(hour, "builder", "coder", "merge_conflict", 1) for hour in hours]
    machine.report(steady + spike, [(hour, "builder", "coder", 3600) for hour in hours])


def test_the_first_screen_says_when_who_and_what_to_try(machine, visit):
    report_a_spike(machine)
    page = visit("friction")
    headline = page.get_by_role("region", name="In short")
    for words in [
        f"{hours_ago(26):%H}:00–",
        "31 signals, where a usual working hour has 1.",
        f"@{machine.name}/fixer",
        "split the work along file boundaries",
    ]:
        expect(headline).to_contain_text(words)
    expect(headline).to_be_in_viewport(ratio=1)
    expect(cell(page, hours_ago(26))).to_have_accessible_name(re.compile("31 signals, unusual$"))
    expect(page.locator(".heat [data-unusual]")).to_have_count(1)
    expect(page.get_by_role("region", name="Signals per agent-hour")).to_contain_text("1no change")
    expect(page.get_by_role("region", name="Signals by kind").get_by_role("link")).to_have_text(
        ["Merge conflicts169", "Refused claims30"]
    )


def test_unanswered_questions_and_stranded_tasks_are_named(machine, visit):
    hour = hours_ago(2)
    machine.report([(hour, "a", None, "question_unanswered", 3), (hour, "a", None, "task_stranded", 2)])
    expect(visit("friction").get_by_role("region", name="Signals by kind").get_by_role("link")).to_have_text(
        ["Unanswered questions3", "Stranded tasks2"]
    )


def test_thin_history_calls_no_hour_unusual(machine, visit):
    machine.report([(hours_ago(2), "fixer", None, "merge_conflict", 500)])
    page = visit("friction")
    expect(page.get_by_role("region", name="Unusual hours")).to_contain_text("Too little history")
    expect(page.get_by_role("region", name="In short")).to_contain_text("The busiest hour")


def test_an_hour_that_a_machine_has_not_reported_is_unknown_and_not_calm(machine, enrol, visit):
    machine.report([(hours_ago(9), "a", None, "merge_conflict", 2), (hours_ago(3), "a", None, "merge_conflict", 4)])
    asleep = enrol("desk")
    asleep.report([], through=hours_ago(5))
    page = visit("friction?since=24h")
    for back, label in [
        (9, ": 2 signals"),
        (6, ": 0 signals"),
        (5, f"unknown, no report from {asleep.name}"),
        (3, f"at least 4 signals, no report from {asleep.name}"),
    ]:
        expect(cell(page, hours_ago(back))).to_have_accessible_name(re.compile(f"{label}$"))
    expect(cell(page, hours_ago(10)), "the vault had not begun").to_have_count(0)
    expect(cell(page, hours_ago(5))).to_have_css("background-image", re.compile("gradient"))
    expect(cell(page, hours_ago(6))).to_have_css("background-image", "none")
    awake_only = visit(f"friction?machine={machine.name}")
    expect(cell(awake_only, hours_ago(3))).to_have_accessible_name(re.compile(": 4 signals$"))
    asleep.report([])
    page.reload()
    expect(cell(page, hours_ago(5))).to_have_accessible_name(re.compile(": 0 signals$"))


def test_the_keyboard_drills_into_an_hour_and_the_address_remembers_it(machine, visit):
    report_a_spike(machine)
    page = visit("friction")
    workers = page.locator(".drilldown .name")
    expect(workers).to_have_text([f"@{machine.name}/fixer", f"@{machine.name}/builder"])
    page.get_by_role("region", name="In short").get_by_role("link").focus()
    for key in ["Tab", "ArrowUp", "ArrowLeft", "Enter"]:
        page.keyboard.press(key)
    expect(workers).to_have_text([f"@{machine.name}/builder"])
    expect(cell(page, hours_ago(51))).to_be_focused()
    page.reload()
    expect(cell(page, hours_ago(51))).to_have_attribute("aria-current", "true")
    page.go_back()
    expect(workers).to_have_count(2)


def test_windows_and_filters_live_in_the_address_and_reach_the_csv(machine, visit):
    report_a_spike(machine)
    page = visit("friction")
    total = page.get_by_role("region", name="Signals", exact=True).locator("strong")
    page.get_by_role("link", name="30 days").click()
    expect(total).to_have_text("751")
    page.get_by_role("link", name="Refused claims").click()
    expect(total).to_have_text("30")
    assert page.url.endswith("friction?since=30d&signal=claim_refused_role")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    row = f"{hours_ago(26):%Y-%m-%dT%H}:00:00Z,{machine.name},fixer,tester,claim_refused_role,30"
    assert download.value.path().read_text().splitlines() == ["start,machine,worker,role,signal,count", row]
    page.get_by_role("link", name="Remove the filter").click()
    expect(total).to_have_text("751")


def test_times_and_chosen_dates_are_in_the_viewers_zone(machine, visit):
    evening = hours_ago(72).replace(hour=20)
    machine.report([(evening, "a", None, "merge_conflict", 7), (evening - 3 * HOUR, "a", None, "merge_conflict", 100)])
    page = visit("friction", timezone_id="Asia/Kolkata")
    expect(cell(page, evening)).to_have_accessible_name(re.compile(rf" {(evening + 24 * HOUR).day} \w+, 01:30–02:30"))
    page.get_by_text("Dates").click()
    for label in ["First day", "Last day"]:
        page.get_by_label(label).fill(f"{evening + 24 * HOUR:%Y-%m-%d}")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("region", name="Signals", exact=True).locator("strong")).to_have_text("7")


def test_the_hour_that_clocks_repeat_loses_no_signals(machine, visit):
    berlin = ZoneInfo("Europe/Berlin")
    offset = lambda hour: hour.astimezone(berlin).utcoffset()
    second = next(hour for hour in map(hours_ago, range(24, 9000)) if offset(hour) < offset(hour - HOUR))
    machine.report([(second - HOUR, "a", None, "merge_conflict", 3), (second, "b", None, "merge_conflict", 4)])
    page = visit(
        f"friction?from={second:%Y-%m-%d}&to={second + timedelta(days=1):%Y-%m-%d}", timezone_id="Europe/Berlin"
    )
    cell(page, second - HOUR).click()
    expect(page.locator(".drilldown li strong")).to_have_text(["4", "3"])


def test_a_bad_window_says_what_is_wrong_and_can_be_left(machine, visit):
    page = visit("friction?since=soon")
    expect(page.get_by_role("alert")).to_contain_text("write a duration as")
    page.get_by_role("link", name="24 hours").click()
    expect(page.get_by_text("Nothing has been reported")).to_be_visible()
