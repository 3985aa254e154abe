"""Invented but plausible weeks of work, sent through the relay's own routes."""

import random
from datetime import timedelta

from harness import HOUR, Run, hours_ago, now

WEEKS = 5
TEAM = {
    "laptop": [("claude-1", "coder"), ("claude-2", "coder")],
    "desk": [("codex-1", "coder"), ("claude-3", "reviewer")],
    "cloud": [("codex-2", "tester"), ("gemini-1", "docs")],
}
# Signals per agent-hour on an ordinary day.
RATES = {
    "claim_refused": 0.62,
    "merge_conflict": 0.26,
    "claim_expired": 0.13,
    "registration_renewed": 0.07,
    "reply_loop": 0.03,
    "wait_timeout": 1.1,
}


def fill(relay):
    """Returns the machines of the vault `payments`, by name."""
    machines = {name: relay.machine("payments", name) for name in TEAM}
    _friction(machines, random.Random(7))
    _run(**machines)
    _tasks(**machines)
    _questions(**machines)
    _conversation(**machines)
    _worktrees(**machines)
    website = relay.machine("website", "studio")
    _report(website, [("claude-1", "coder"), ("codex-1", "design")], random.Random(3), {})
    website.present({"worker": "claude-1", "role": "coder", "status": "Reworking the pricing page"})
    website.send("claude-1", "The pricing page is ready for a look.")
    relay.cli("invite", "--vault", "mobile")
    return machines


def _friction(machines, chance):
    day = next(day for day in (hours_ago(24 * back) for back in range(2, 6)) if day.weekday() < 5)
    clash = day.replace(hour=14)
    # Three coders want the same folder, and an hour later their changes collide.
    bursts = {
        (clash - HOUR, "claude-2", "claim_refused"): 7,
        (clash, "claude-2", "claim_refused"): 21,
        (clash, "codex-1", "claim_refused"): 14,
        (clash, "codex-2", "claim_refused"): 5,
        (clash, "claude-1", "claim_expired"): 3,
        (clash, "codex-1", "merge_conflict"): 3,
        (clash + HOUR, "claude-2", "merge_conflict"): 9,
        (clash + HOUR, "codex-1", "merge_conflict"): 8,
        (clash + HOUR, "codex-1", "claim_refused"): 6,
    }
    for name, machine in machines.items():
        # The laptop's lid has been shut for a while.
        _report(machine, TEAM[name], chance, bursts, now() - timedelta(hours=4 if name == "laptop" else 0))


def _report(machine, workers, chance, bursts, through=None):
    counters, activity = [], []
    for hour in map(hours_ago, range(1, WEEKS * 7 * 24)):
        at_work = hour.weekday() < 5 and 8 <= hour.hour < 19
        for worker, role in workers:
            odds = 0.9 if at_work else 0.4 if machine.name == "cloud" else 0.02
            bursting = any(key[:2] == (hour, worker) for key in bursts)
            if (through and hour > through) or (chance.random() > odds and not bursting):
                continue
            activity.append((hour, worker, role, chance.randint(2200, 3600)))
            for signal, rate in RATES.items():
                expected = rate * (1.5 if role == "coder" else 0.6)
                count = sum(chance.random() < expected / 8 for _ in range(8)) + bursts.get((hour, worker, signal), 0)
                counters.append((hour, worker, role, signal, count))
    machine.report(counters, activity, through)


def _run(laptop, desk, cloud):
    task = "Make refunds idempotent\nA retried request must never refund twice."
    run = Run(laptop, task, [laptop, desk], reviewer=cloud, verifier=cloud, protected=["tests"])
    run.submit(laptop, b"a unique index")
    run.submit(desk, b"a cache of keys")
    run.review(desk, "request_changes", "The cache forgets its keys on a restart.")
    run.submit(desk, b"a table of keys")
    for author, added, comment in [
        (laptop, 41, "The index does the work. Small and clear."),
        (desk, 118, "Correct now."),
    ]:
        run.review(author, "approve", comment)
        run.check(author, added, "test result: ok. 214 passed; 0 failed")


def _worktrees(laptop, desk, cloud):
    ledger, refund, retry = "src/ledger/mod.rs", "src/refunds/refund.rs", "src/webhooks/retry.rs"
    refunds = {ledger: [(12, 2), (140, 14)], refund: [(30, 22), (96, 9)], "src/api/routes.rs": [(58, 3)]}
    refunds = laptop.share("claude-1", "partial-refunds", refunds)
    webhooks = {retry: [(18, 12), (71, 4)], "src/api/routes.rs": [(104, 6)], ledger: [(221, 5)]}
    laptop.share("claude-2", "webhook-retry", webhooks, [(retry, None)])
    split = {ledger: [(48, 30), (132, 41)], refund: [(4, 2)], "src/ledger/posting.rs": [(0, 8)]}
    desk.share("codex-1", "ledger-split", split, [(ledger, refunds)])
    cloud.share("codex-2", "main", {"tests/settlement.rs": [(210, 6)]})


def _tasks(laptop, desk, cloud):
    refunds = laptop.add_task("Support partial refunds", "high", role="coder", paths=["src/refunds"])
    laptop.take("claude-1", refunds, role="coder")
    laptop.add_task("Document partial refunds", role="docs", paths=["docs/refunds.md"], after=[refunds])
    export = desk.add_task("Export settlements as CSV", paths=["src/export"])
    cloud.take("gemini-1", export)
    cloud.step("gemini-1", "reclaim", task=export, attempt=1)


def _questions(laptop, desk, cloud):
    question = "A webhook has failed five times. Should it be dropped, or kept for someone to replay?"
    laptop.ask("claude-2", question, ["Drop it", "Keep it for 7 days", "Keep it until replayed"], role="coder")
    report = b"expected 1005, got 1004\n" * 600
    cloud.attach("codex-2", "Last night's settlement is one cent out.", "settlement.log", report, to="@*/human")


def _conversation(laptop, desk, cloud):
    def worker(id, role, state, status, branch=None, **fields):
        return {"worker": id, "role": role, "state": state, "status": status, "branch": branch, **fields}

    laptop.present(
        worker("claude-1", "coder", "working", "Adding partial refunds", "partial-refunds"),
        worker("claude-2", "coder", "waiting", "Retrying failed webhooks", "webhook-retry"),
    )
    desk.present(
        worker("codex-1", "coder", "working", "Splitting the ledger module", "ledger-split"),
        worker("claude-3", "reviewer", "idle", "Reviewed partial-refunds", idle_seconds=240),
    )
    cloud.present(worker("codex-2", "tester", "working", "Running the settlement suite", "main"))

    laptop.lease("claude-1", "src/ledger", role="coder", ttl_seconds=1500)
    desk.lease("codex-1", "Cargo.lock", role="coder")
    cloud.lease("codex-2", "deploy:staging", role="tester", ttl_seconds=3000)
    for resource in ["src/ledger/mod.rs"] * 3 + ["deploy:staging"]:
        desk.lease("codex-1", resource, role="coder")
    for _ in range(2):
        laptop.lease("claude-2", "Cargo.lock", role="coder")

    for machine, worker, name, kind, text in [
        (desk, "claude-3", "money", "decision", "Amounts are integer minor units. Round once, at settlement."),
        (cloud, "codex-2", "staging", "blocker", "The sandbox's webhook secret has expired, so staging drops events."),
        (laptop, "claude-1", "refunds", "progress", "Partial refunds work for cards. Bank transfers are next."),
    ]:
        machine.send(worker, text, kind="note", data={"name": name, "type": kind})
    offer = {"step": "offer", "branch": "webhook-retry", "commit": "4be81c07d2a9"}
    handoff = laptop.send(
        "claude-2", "Retries are in. They need a soak test.", kind="handoff", to="@*/tester", data=offer
    )
    cloud.send("codex-2", "Taking it.", role="tester", kind="handoff", data={"step": "accept", "handoff": handoff})
    cloud.catch_up()
    failure = "settlement::rounds_half_even fails on main:\n  expected 1005, got 1004"
    cloud.send("codex-2", failure, role="tester", priority="high", category="finding")
    asked = laptop.send(
        "claude-1", "partial-refunds is ready. Look hardest at the rounding.", role="coder", to="@*/reviewer"
    )
    objection = "A refund can exceed the captured amount when two arrive together. Lock the charge's row first."
    answered = desk.send("claude-3", objection, role="reviewer", to="@laptop/claude-1", reply_to=asked)
    laptop.send("claude-1", "Fixed, with a test for the race.", role="coder", to="@desk/claude-3", reply_to=answered)
    laptop.catch_up()
    desk.catch_up()
