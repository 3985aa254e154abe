"""The radar tab, and predicted conflicts on the friction tab."""

import uuid

from playwright.sync_api import expect


def test_the_map_marks_overlaps_and_follows_changes(machine, enrol, visit):
    desk = enrol("desk")
    ann = machine.share("ann", "refunds", {"a.rs": [(9, 2), (30, 1)], "b.rs": [(0, 1)], "own.rs": [(0, 1)]})
    page = visit("radar")
    expect(page.get_by_text("No two worktrees have changed the same file.")).to_be_visible()

    bob = desk.share("bob", "ledger", {"a.rs": [(10, 1)], "b.rs": [(20, 1)]}, [("a.rs", ann)])
    overlaps = page.get_by_role("region", name="Overlaps").locator("li")
    expect(overlaps.locator(".row")).to_have_text(["a.rsconflict", "b.rssame file"])
    expect(overlaps.first.locator(".track")).to_have_text(
        [f"{bob['address']}line 11", f"{ann['address']}lines 10–11, 31"]
    )
    expect(page.locator(".lines [data-conflict]")).to_have_count(2)

    desk.call("DELETE", f"worktrees/{bob['id']}")
    expect(overlaps).to_have_count(0)
    expect(page.get_by_role("region", name="Worktrees").locator("tbody tr")).to_have_count(1)


def test_a_summary_of_an_odd_shape_hides_no_other(machine, visit):
    machine.call("PUT", f"worktrees/{uuid.uuid4()}", [1, False, "0" * 40, None, [], None, [["a.rs", "added"]]])
    machine.share("ann", "refunds", {"a.rs": [(2**32 - 1, 2**32 - 1)]}, [("a.rs", None)])
    expect(visit("radar").get_by_role("region", name="Overlaps")).to_contain_text("a.rsconflictwith the trunk")


def test_friction_names_the_files_and_the_pairs_and_says_how_conflicts_ended(machine, enrol, visit):
    desk = enrol("desk")
    files = {"a.rs": [(1, 1)], "b.rs": [(1, 1)]}
    ann = machine.share("ann", "refunds", files)
    bob = desk.share("bob", "ledger", files, [("a.rs", ann), ("a.rs", None), ("b.rs", ann)])
    desk.share("bob", "ledger", files, [("a.rs", ann), ("a.rs", None)], worktree=bob)
    page = visit("friction")
    expect(page.get_by_role("region", name="Hottest files").locator("li")).to_have_text(["a.rs2", "b.rs1"])
    expect(page.get_by_role("region", name="Workers that collide").locator("li")).to_have_text(
        [f"{bob['address']} and {ann['address']}2"]
    )
    expect(page.get_by_role("region", name="How predicted")).to_contain_text("Cleared before a merge1")
