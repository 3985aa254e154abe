"""The invite's PowerShell line, run by PowerShell on Linux. A script in the archive stands for hive.exe."""

import json
import shutil
import subprocess

import pytest
from harness import BINARY, Relay
from workstation import VAULT


@pytest.fixture
def relay():
    relay = Relay()
    relay.environment["HIVE_TLS_SELF_SIGNED"] = "true"
    with relay:
        yield relay


def test_it_installs_and_joins_or_says_why_not(relay, tmp_path):
    home, programs = tmp_path / "Ann O'Neill", tmp_path / "programs"
    for folder in [home, programs]:
        folder.mkdir()
    curl = programs / "curl.exe"
    curl.symlink_to(shutil.which("curl"))
    environment = {"HOME": str(home), "USERPROFILE": str(home), "PATH": f"{programs}:/usr/bin:/bin"}
    environment["HIVE_NO_AUTOSTART"] = "1"
    line = relay.cli("invite", "--vault", VAULT, "--install", "powershell").strip()
    installed = home / ".local/bin/hive.exe"

    def paste(line):
        options = dict(env=environment, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return subprocess.run([shutil.which("pwsh"), "-NoProfile", "-Command", line], **options)

    def assert_refused(cause):
        ran = paste(f'try {{ {line} }} catch {{ "$_"; exit 1 }}')
        assert ran.returncode == 1 and cause in ran.stdout and not installed.exists(), ran

    assert_refused("cargo install --locked")
    archive = relay.folder / "data/connectors/hive-connector-x86_64-pc-windows-msvc.zip"
    archive.parent.mkdir()
    archive.write_text("half an archive")
    assert_refused("archive is damaged")
    archive.unlink()
    (tmp_path / "hive.exe").write_text(f'#!/bin/sh\nexec {BINARY.with_name("hive")} "$@"\n')
    (tmp_path / "hive.exe").chmod(0o755)
    subprocess.run(["zip", "--quiet", archive, "hive.exe"], cwd=tmp_path, check=True)

    curl.unlink()
    curl.write_text('#!/bin/sh\ncurl "$@"\nfor word; do case $word in *.zip) echo >>"$word" ;; esac; done\n')
    curl.chmod(0o755)
    assert_refused("does not match")
    curl.write_text("#!/bin/sh\nexit 7\n")
    assert_refused("was not installed")
    curl.write_text('#!/bin/sh\nexec curl "$@"\n')

    ran = paste(f"{line} --name pc")
    assert ran.returncode == 0 and "Joined payments as pc" in ran.stdout and "hive setup" in ran.stdout, ran
    assert [it["name"] for it in json.loads(relay.cli("machines", "--json"))["machines"]] == ["pc"]
    upgraded = paste(line.rsplit(" ", 1)[0])
    assert upgraded.returncode == 0 and "Installed hive" in upgraded.stdout, upgraded
    assert sorted(path.name for path in installed.parent.iterdir()) == [".hive-from-relay", "hive.exe"]

    installed.write_text("#!/bin/sh\necho hive 0.10.0\n")
    assert "Kept hive 0.10.0" in paste(line.rsplit(" ", 1)[0]).stdout and "0.10.0" in installed.read_text()
