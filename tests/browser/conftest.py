import itertools

import pytest
from harness import PATIENCE_SECONDS, Relay, launch_chromium
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=PATIENCE_SECONDS * 1000)
_serial = itertools.count()


@pytest.fixture(scope="session")
def relay():
    with Relay() as started:
        yield started


@pytest.fixture(scope="session")
def chromium():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def enrol(relay):
    """Enrols machines in a vault of this test's own. Their names get a number, being unique on the relay."""
    number = next(_serial)
    return lambda name: relay.machine(f"vault-{number}", f"{name}-{number}")


@pytest.fixture
def machine(enrol):
    return enrol("laptop")


@pytest.fixture
def browse(chromium):
    """Opens an address in a new browser. A script error, or anything the content policy blocks, fails the test."""
    contexts, faults = [], []

    def open_page(address, **options):
        contexts.append(chromium.new_context(**{"locale": "en-GB", "timezone_id": "UTC", **options}))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def visit(browse, machine):
    """Opens a tab of the test's vault, signed in as its machine."""
    return lambda tab, **options: browse(f"{machine.sign_in_link()}#/vaults/{machine.vault}/{tab}", **options)


@pytest.fixture
def visit_as_admin(relay, browse, machine):
    return lambda tab: browse(f"{relay.cli('dashboard')}#/vaults/{machine.vault}/{tab}")
