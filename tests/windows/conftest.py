"""The Windows connector under Wine, joined to a relay on Linux."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import Relay
from workstation import TIMEOUT_SECONDS, VAULT, until

CONNECTOR = Path(os.environ["HIVE_TEST_WINDOWS_CONNECTOR"])
DRIVE = Path(os.environ["WINEPREFIX"]) / "drive_c"


def on_windows(path):
    return "C:\\" + str(path.relative_to(DRIVE)).replace("/", "\\")


class Pc:
    """Its paths hold what Windows users' do: a space, an apostrophe and a letter outside ASCII."""

    def __init__(self, complaints):
        self.complaints = complaints
        self.folder = DRIVE / f"{uuid.uuid4().hex[:6]} O'Néill"
        self.checkout = self.folder / "Payments"
        self.program = self.folder / "hive.exe"
        (self.checkout / ".git").mkdir(parents=True)
        shutil.copy(CONNECTOR, self.program)
        folders = {"HIVE_HOME": "state", "LEAN_CTX_DATA_DIR": "lean-ctx", "CODEX_HOME": "codex"}
        folders |= {"CLAUDE_CONFIG_DIR": "claude", "COPILOT_HOME": "copilot"}
        kept = {name: os.environ[name] for name in ["PATH", "HOME", "LANG", "WINEPREFIX", "WINEPATH", "WINEDEBUG"]}
        self.environment = kept | {name: on_windows(self.folder / folder) for name, folder in folders.items()}

    def start(self, *command):
        """Wine gives every descendant the Linux descriptor of standard error, so a pipe there would stay open."""
        with self.complaints.open("w") as complaints:
            pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=complaints, errors="replace")
            return subprocess.Popen(["wine", *command], cwd=self.checkout, env=self.environment, **pipes)

    def run(self, *command, given="", check=True):
        process = self.start(*command)
        output, _ = process.communicate(given, TIMEOUT_SECONDS)
        assert process.returncode == 0 or not check, f"{command}: {output}{self.complaints.read_text()}"
        return output

    def batch(self, line, given=""):
        """Wine would quote an argument for cmd again, so the line goes through a file."""
        (self.folder / "run.bat").write_text(f"@{line}\r\n", encoding="cp437")
        return self.run("cmd", "/c", "..\\run.bat", given=given)

    def hive(self, *arguments, **options):
        return self.run(on_windows(self.program), *arguments, **options)

    def json(self, *arguments):
        return json.loads(self.hive("--json", *arguments))

    def catch_up(self):
        head = self.json("log", "--limit", "1")["head"]
        until("the connector has caught up", lambda: self.json("status")["vaults"][0]["fetched_seq"] >= head)


@pytest.fixture(scope="session")
def wine():
    """Started first, since Wine's own processes would otherwise keep a command's output open."""
    subprocess.run(["wineserver", "--kill"])
    subprocess.run(["wineserver", "--wait"])
    subprocess.run(["wineserver", "--persistent"], check=True)
    subprocess.run(["wineboot"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    yield
    subprocess.run(["wineserver", "--kill"])


@pytest.fixture
def relay():
    with Relay() as relay:
        yield relay


@pytest.fixture
def peer(relay):
    return relay.machine(VAULT, "peer")


@pytest.fixture
def new_pc(wine, tmp_path):
    pc = Pc(tmp_path / "stderr")
    yield pc
    pc.hive("stop", check=False)
    print(*[log.read_text() for log in pc.folder.glob("state/connector.log")])
    shutil.rmtree(pc.folder)


@pytest.fixture
def pc(new_pc, relay):
    new_pc.hive("join", relay.url, json.loads(relay.cli("invite", "--vault", VAULT, "--json"))["code"], "--name", "pc")
    return new_pc
