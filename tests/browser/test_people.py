"""Whose machines are, and offboarding."""

from harness import Machine
from playwright.sync_api import expect

PERSON = "A <b>/ B"


def test_a_person_is_invited_shown_and_offboarded(relay, machine, browse):
    page = browse(relay.cli("dashboard") + "#/access")
    page.get_by_label("Vault", exact=True).fill(machine.vault)
    page.get_by_label("Person").fill(PERSON)
    page.get_by_role("button", name="Create invite").click()
    code = page.locator(".command code").inner_text().split()[-1]
    Machine(relay, machine.vault, f"{machine.name}-desk", code).send("ann", "before it went")

    page.get_by_role("button", name=f"Offboard {PERSON}").click()
    page.get_by_role("dialog").get_by_role("button", name="Offboard").click()
    expect(page.get_by_text(f"Offboarded {PERSON}.")).to_be_visible()

    relay.machine(machine.vault, f"{machine.name}-desk").send("ann", "from its successor")
    page.goto(f"{relay.url}/dashboard/#/vaults/{machine.vault}/log")
    expect(page.locator(".entry", has_text="before it went").locator(".sender")).to_contain_text(PERSON)
    expect(page.locator(".entry", has_text="before it went")).to_contain_text("former machine")
    expect(page.locator(".entry", has_text="from its successor").locator(".sender")).to_be_hidden()
