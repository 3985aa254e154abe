"""An encrypted vault, in the pages that its workstation serves and in those of the relay."""

import json
import os
import subprocess
import uuid
from itertools import takewhile

import pytest
from harness import BINARY, PATIENCE_SECONDS
from playwright.sync_api import expect


class Workstation:
    def __init__(self, relay, folder):
        self.vault, self.folder = f"sealed-{uuid.uuid4().hex[:8]}", folder
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "HIVE_VAULT": self.vault}
        code = json.loads(relay.cli("invite", "--vault", self.vault, "--json"))["code"]
        self.hive("join", relay.url, code, "--encrypt", "--name", self.vault)

    def start(self, *arguments):
        command = [BINARY.with_name("hive"), "--json", *arguments]
        return subprocess.Popen(command, env=self.environment, cwd=self.folder, stdout=subprocess.PIPE, text=True)

    def hive(self, *arguments):
        process = self.start(*arguments)
        output = process.communicate(timeout=PATIENCE_SECONDS)[0]
        assert process.returncode == 0, output
        return json.loads(output)


@pytest.fixture
def laptop(relay, tmp_path):
    workstation = Workstation(relay, tmp_path)
    yield workstation
    workstation.hive("stop")


@pytest.fixture
def served(laptop):
    """The process that serves the pages, and their address."""
    with laptop.start("dashboard") as process:
        printed = "".join(takewhile(lambda line: line != "}\n", process.stdout))
        yield process, json.loads(printed + "}")["url"]
        process.kill()


def test_a_workstation_serves_the_pages_opened(laptop, served, browse):
    process, address = served
    (laptop.folder / "build.log").write_text("It failed")
    laptop.hive("send", "The build is red", "--attach", "build.log")
    laptop.hive("note", "set", "plan", "Refunds first")
    laptop.hive("task", "add", "Retry refunds")
    laptop.hive("lease", "acquire", "deploy:staging")
    asking = laptop.start("ask", "@*/human", "Ship it?", "--choices", "Yes,Not yet", "--as", "coder", "--wait", "2m")

    page = browse(address)
    page.get_by_role("button", name="Not yet").click()
    assert json.loads(asking.communicate(timeout=PATIENCE_SECONDS)[0])["answer"]["body"] == "Not yet"
    tabs = {
        "Workers": "coder",
        "Tasks": "Retry refunds",
        "Leases & handoffs": "deploy:staging",
        "Notes": "Refunds first",
        "Runs": "No runs",
        "Log": "The build is red",
    }
    for tab, text in tabs.items():
        page.get_by_role("navigation").get_by_role("link", name=tab).click()
        expect(page.get_by_role("main").get_by_text(text).first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="build.log").click()
    assert download.value.path().read_text() == "It failed"

    page.get_by_role("textbox", name="Message").fill("ghp_" + "a1B2" * 9)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("withheld")).to_be_visible()

    root, vault_path = address.split("/dashboard/")[0], f"/v1/vaults/{laptop.vault}/"
    for route in ["friction", "friction/summary", "friction?format=csv", "worktrees"]:
        assert page.request.get(root + vault_path + route).ok
    assert page.request.get(root.rsplit("/", 1)[0] + vault_path + "entries").status == 404
    page.get_by_role("button", name="Sign out").click()
    assert process.wait(PATIENCE_SECONDS) == 0


def test_the_relays_pages_show_only_what_is_in_clear(relay, laptop, browse):
    laptop.hive("send", "The build is red")
    page = browse(f"{relay.cli('dashboard')}#/vaults/{laptop.vault}/log")
    expect(page.locator(".entry .prose")).to_have_text(["[encrypted]"])
