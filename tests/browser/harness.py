"""A real relay with its own Postgres, machines that speak HTTP to it, and Chromium."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("HIVE_TEST_BIN_DIR", ROOT / "target/debug")) / "hive-relay"
PATIENCE_SECONDS = 90
HOUR = timedelta(hours=1)

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def now():
    return datetime.now(timezone.utc)


_FIRST_HOUR = now().replace(minute=0, second=0, microsecond=0)


def hours_ago(count):
    """The start of a UTC hour, counted from when the program began, so that it stays put if the hour turns."""
    return _FIRST_HOUR - count * HOUR


def launch_chromium(playwright):
    """The system's Chromium if there is one, else the one that `playwright install` fetched."""
    return playwright.chromium.launch(executable_path=shutil.which("chromium"))


class Refused(Exception):
    """The relay answered with a problem document."""


class Relay:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hive-", dir="/tmp"))
        kept = {name: os.environ[name] for name in ["PATH", "HOME", "HIVE_POSTGRES_BIN"] if name in os.environ}
        self.environment = {**kept, "HIVE_RELAY_DATA_DIR": str(self.folder / "data")}
        self.url = "http://127.0.0.1:0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        """After `stop`, it comes back at the same address."""
        log = self.folder / "relay.log"
        with log.open("w") as output:
            command = [BINARY, "serve", "--listen", self.url.removeprefix("http://")]
            self.process = subprocess.Popen(command, env=self.environment, stdout=output, stderr=output)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (listening := re.search(r"listening on (\S+)\n", log.read_text())):
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        self.url = listening[1]

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def cli(self, *arguments):
        ran = subprocess.run([BINARY, *arguments], env=self.environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def call(self, method, path, body=None, token=None):
        data = body if isinstance(body, bytes | None) else json.dumps(body, default=datetime.isoformat).encode()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            with _direct.open(urllib.request.Request(self.url + path, data, headers, method=method)) as answer:
                return json.loads(answer.read() or "null")
        except urllib.error.HTTPError as error:
            raise Refused(error.read().decode()) from None

    def machine(self, vault, name):
        return Machine(self, vault, name, json.loads(self.cli("invite", "--vault", vault, "--json"))["code"])


class Machine:
    def __init__(self, relay, vault, name, invite):
        self.relay, self.vault, self.name = relay, vault, name
        self.enrolment = relay.call("POST", "/v1/machines", {"invite": invite, "name": name})
        self.token = relay.call("POST", "/v1/tokens", self.enrolment)["token"]

    def call(self, method, rest, body=None):
        return self.relay.call(method, f"/v1/vaults/{self.vault}/{rest}", body, self.token)

    def sign_in_link(self):
        return self.relay.call("POST", "/v1/sign-in-links", {"secret": self.enrolment["secret"]}, self.token)["url"]

    def send(self, worker, body, **fields):
        """Returns the entry's id."""
        entry = {"key": str(uuid.uuid4()), "worker": worker, "body": body, **fields}
        [result] = self.call("POST", "entries", {"entries": [entry]})["results"]
        assert result["status"] == "stored", result
        return result["id"]

    def ask(self, worker, body, choices, to="@*/human", **fields):
        return self.send(worker, body, to=to, data={"question": {"choices": choices}}, **fields)

    def attach(self, worker, body, name, content, **fields):
        sha256 = hashlib.sha256(content).hexdigest()
        files = {"attachments": [{"name": name, "sha256": sha256, "size": len(content)}]}
        self.call("PUT", f"entries/{self.send(worker, body, data=files, **fields)}/blobs/{sha256}", content)

    def add_task(self, text, priority=None, **terms):
        return self.send("lead", text, kind="hive:task", priority=priority, data={"step": "add", **terms})

    def take(self, worker, task, attempt=1, role=None):
        self.step(worker, "take", role, task=task, attempt=attempt)

    def step(self, worker, step, role=None, **fields):
        self.send(worker, "", kind="hive:task", role=role, data={"step": step, **fields})

    def log(self):
        return self.call("GET", "entries?limit=1000")["entries"]

    def catch_up(self):
        cursor = self.call("GET", "entries?last=0")["cursor"]
        self.call("GET", f"entries?cursor={cursor}&ack=true")

    def present(self, *workers):
        self.call("PUT", "workers", {"workers": workers, "ttl_seconds": 3600})

    def lease(self, worker, resource, **fields):
        """Returns whether it was granted."""
        try:
            return bool(self.call("POST", "leases/acquire", {"worker": worker, "resource": resource, **fields}))
        except Refused as refusal:
            assert "lease_held" in str(refusal), refusal
            return False

    def share(self, worker, branch, files, conflicts=(), worktree=None):
        """Shares a worktree, and returns it as others name it. `files` has each path's hunks as (start, removed)."""
        worktree = worktree or {"id": str(uuid.uuid4()), "address": f"@{self.name}/{worker}"}
        changes = [
            {"path": path, "status": "modified", "hunks": [[start, removed, 1, 1] for start, removed in hunks]}
            for path, hunks in files.items()
        ]
        summary = {"repository": 1, "base": "0" * 40, "branch": branch, "worker": worker, "files": changes}
        summary["conflicts"] = [{"path": path, "with": other} for path, other in conflicts]
        self.call("PUT", f"worktrees/{worktree['id']}", summary)
        return worktree

    def report(self, counters, activity=(), through=None):
        """`counters` are (hour, worker, role, signal, count), and `activity` is (hour, worker, role, seconds)."""
        report = {
            "counters": [dict(zip(["hour", "worker", "role", "signal", "count"], row)) for row in counters],
            "activity": [dict(zip(["hour", "worker", "role", "seconds"], row)) for row in activity],
            "reported_through": through or now(),
        }
        self.call("PUT", "friction", report)


class Run:
    """A run whose candidates are whole machines. The relay never opens a bundle, so any bytes will do for one."""

    def __init__(self, opener, task, implementers, reviewer, verifier, protected=()):
        self.reviewer, self.verifier, self.commits = reviewer, verifier, {}
        terms = {
            "base": hashlib.sha1(b"base").hexdigest(),
            "implementers": [f"@{machine.name}" for machine in implementers],
            "reviewers": [f"@{reviewer.name}"],
            "verifiers": [verifier.name],
            "check": "tests",
            "protect": protected,
            "revisions": 1,
            "submit_seconds": 3600,
            "review_seconds": 3600,
        }
        self.id = opener.send("lead", task, kind="run", data={"step": "open", **terms})

    def submit(self, author, change):
        bundle, self.commits[author] = hashlib.sha256(change).hexdigest(), hashlib.sha1(change).hexdigest()
        author.call("PUT", f"runs/{self.id}/bundles/{bundle}", change)
        self._step(author, "coder", "submit", author, "", bundle=bundle)

    def review(self, author, decision, comment):
        self._step(self.reviewer, "reviewer", "review", author, comment, decision=decision)

    def check(self, author, added, output, protected_edits=()):
        report = {
            "outcome": "passed",
            "diff": {"files": 3, "added": added, "removed": 12},
            "protected_edits": protected_edits,
        }
        self._step(self.verifier, "verifier", "check", author, output, report=report)

    def _step(self, machine, worker, step, author, body, **fields):
        data = {"run": self.id, "step": step, "candidate": f"@{author.name}", "commit": self.commits[author], **fields}
        machine.send(worker, body, kind="run", data=data)
