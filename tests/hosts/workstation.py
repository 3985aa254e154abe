"""A machine with its own home, checkout and `hive`, set up by the README's commands."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BINARY

VAULT = "payments"
# Only a failing test waits this long.
TIMEOUT_SECONDS = 45


def until(what, probe, seconds=TIMEOUT_SECONDS):
    """Returns the first true value of `probe`."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return found


class Workstation:
    def __init__(self, relay, name):
        self.name = name
        # Codex refuses to keep its helpers under the temporary folder, and its sandbox may write there.
        self.home = Path(tempfile.mkdtemp(prefix="hive-", dir="/var/tmp"))
        self.checkout = self.home / VAULT
        for folder in ["bin", "tmp", "run", VAULT]:
            (self.home / folder).mkdir(mode=0o700)
        self.install("1.0")
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "XDG_RUNTIME_DIR": str(self.home / "run"),
            "PATH": f"{self.home}/bin:/usr/bin:/bin",
            "USER": "dev",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
        }
        # Codex runs commands in a login shell.
        self.write(".profile", f"PATH={self.environment['PATH']}\n")
        self.run("git", "init", "--quiet")
        self.hive(
            "join", relay.url, json.loads(relay.cli("invite", "--vault", VAULT, "--json"))["code"], "--name", name
        )

    def install(self, version):
        """As a package manager does: in a folder for the version, behind a symlink."""
        shutil.rmtree(self.home / "packages", ignore_errors=True)
        program = self.home / "packages" / version / "hive"
        program.parent.mkdir(parents=True)
        shutil.copy(BINARY.with_name("hive"), program)
        (self.home / "bin/hive").unlink(missing_ok=True)
        (self.home / "bin/hive").symlink_to(program)

    def run(self, *command, check=True, timeout=TIMEOUT_SECONDS):
        options = dict(stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
        ran = subprocess.run(command, cwd=self.checkout, env=self.environment, **options)
        assert ran.returncode == 0 or not check, f"{command}: {ran.stdout}{ran.stderr}"
        return ran

    def hive(self, *arguments):
        return self.run("hive", *arguments).stdout

    def json(self, *arguments):
        return json.loads(self.hive("--json", *arguments))

    def overlap(self, *paths):
        return json.loads(self.run("hive", "--json", "overlap", *paths, check=False).stdout)

    def write(self, path, content):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def agents(self):
        """The live agents on this machine, as the relay lists them."""
        workers = self.json("who")["workers"]
        return [it for it in workers if it["machine"] == self.name and it["live"] and it["worker"] != "dev"]

    def address(self):
        """That of its only agent."""
        [agent] = until("an agent is listed", self.agents)
        return f"@{self.name}/{agent['worker']}"

    def catch_up(self):
        head = self.json("log", "--limit", "1")["head"]
        until("the connector has caught up", lambda: self.json("status")["vaults"][0]["fetched_seq"] >= head)

    def processes(self):
        """The pid and command line of each process that has this home."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if f"HOME={self.home}".encode() in (folder / "environ").read_bytes().split(b"\0"):
                    found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
            except OSError:
                continue
        return found

    def close(self):
        def are_all_gone():
            for pid in (left := self.processes()):
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    continue
            return not left

        until("its processes have ended", are_all_gone)
        shutil.rmtree(self.home)
