#!/usr/bin/env python3
"""Rewrites the screening rules that come from Gitleaks.

Usage: scripts/screening_rules.py PATH-TO-A-GITLEAKS-CHECKOUT VERSION
"""

import re
import sys
import tomllib
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).parent.parent / "protocol/src/screening/gitleaks.tsv"
# These match commit ids, identifiers or values that are not secret, or Hive has its own rule.
LEFT_OUT = re.compile(
    r"generic-|curl-|jwt|private-key|sourcegraph-|square-access|stripe-|vault-service|sidekiq-sensitive"
    r"|authress-|.*(-id|-test-api-token|-public-key|-pub-key)$"
)
# How a rule starts that knows a secret only by the name before it.
NAMED = r"[\w.-]{0,50}?"
# Gitleaks wants a quote or a space after a secret. Prose also has a full stop or a bracket there.
ENDING = r"""(?:[\x60'"\s;]|\\[nr]|$)"""


def row(rule: dict[str, Any]) -> str:
    pattern = rule["regex"].replace(NAMED, "").replace(ENDING, "(?:[^A-Za-z0-9]|$)")
    form = "named" if NAMED in rule["regex"] else "token"
    return "\t".join([rule["id"], form, str(rule.get("entropy", 0)), " ".join(rule["keywords"]), pattern])


def main(checkout: Path, version: str) -> None:
    rules = tomllib.loads((checkout / "config/gitleaks.toml").read_text())["rules"]
    kept = [rule for rule in rules if "path" not in rule and not LEFT_OUT.match(rule["id"])]
    notice = f"From Gitleaks {version}, by scripts/screening_rules.py.\n\n{(checkout / 'LICENSE').read_text()}"
    comments = [f"# {line}".rstrip() for line in notice.splitlines()]
    OUTPUT.write_text("\n".join(comments + [row(rule) for rule in kept]) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2])
