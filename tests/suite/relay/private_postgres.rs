use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::Command,
};

use hive_tests::{Daemon, Relay, Run, binary, scratch, texts, until};
use nix::{sys::signal::Signal, unistd::User};
use serde_json::json;

#[test]
fn the_first_start_prints_a_join_line_that_works_and_later_starts_do_not() {
    let mut relay = Relay::builder().private().start();
    let line = relay.process.wait_for("hive join ");
    let (url, code) = line.split_once(' ').unwrap();
    assert_eq!(url, relay.url);
    relay
        .anonymous()
        .post("/v1/machines", json!({"invite": code, "name": "laptop"}))
        .ok();

    relay.stop();
    assert_eq!(relay.postgres_pid(), None, "Postgres stops with the relay");
    assert!(
        relay.cli(&["machines"]).ok().contains("laptop"),
        "commands work while the relay is down"
    );
    relay.resume();
    relay.anonymous().get("/readyz").ok();
    assert!(!relay.process.log().contains("hive join"));
}

#[test]
fn acknowledged_entries_survive_killing_the_relay_postgres_or_both() {
    let mut relay = Relay::builder().private().start();
    let laptop = relay.machine("laptop");
    laptop.say("one");
    relay.kill();
    until("Postgres follows its relay", || {
        relay.postgres_pid().is_none()
    });
    relay.resume();

    laptop.say("two");
    let killed = relay.postgres_pid();
    relay.kill_postgres();
    until("Postgres is back", || {
        relay.postgres_pid() != killed && relay.anonymous().get("/readyz").status == 200
    });
    let three = json!({"entries": [{"key": "three", "worker": "w", "body": "three"}]});
    until("an append succeeds", || {
        laptop.post(&laptop.path("entries"), three.clone()).status == 200
    });

    nix::sys::signal::kill(relay.process.pid(), Signal::SIGSTOP).unwrap();
    relay.kill_postgres();
    relay.kill();
    relay.resume();
    assert_eq!(texts(&laptop.log(), "body"), ["one", "two", "three"]);
}

#[test]
fn it_has_no_port_and_only_its_owner_can_reach_its_socket() {
    let relay = Relay::builder().private().start();
    assert_eq!(relay.sql("show listen_addresses"), [""]);
    for path in ["", "postgres", "postgres/.s.PGSQL.5432"] {
        assert_eq!(
            fs::metadata(relay.data_dir.join(path))
                .unwrap()
                .permissions()
                .mode()
                & 0o077,
            0,
            "{path}"
        );
    }
    relay
        .cli(&["serve", "--listen", "127.0.0.1:0"])
        .fails_with("another relay is using");
}

/// When the tests run as root, the others cover root and this one covers an ordinary user.
#[test]
fn it_runs_as_an_ordinary_user_in_a_folder_with_a_long_odd_name() {
    let folder = scratch();
    let program = folder.path().join("hive-relay");
    // Copied by another process, since a file that this one has open for writing cannot be run.
    Command::new("cp")
        .arg(binary("hive-relay"))
        .arg(&program)
        .run()
        .ok();
    let user = User::from_name("nobody")
        .unwrap()
        .filter(|_| nix::unistd::geteuid().is_root());
    user.iter()
        .for_each(|user| nix::unistd::chown(folder.path(), Some(user.uid), None).unwrap());
    let relay = || {
        let mut command = Command::new(&program);
        command.env_remove("DATABASE_URL").env(
            "HIVE_RELAY_DATA_DIR",
            folder.path().join("it's, größe ".repeat(9)),
        );
        user.iter()
            .for_each(|user| _ = command.uid(user.uid.as_raw()).gid(user.gid.as_raw()));
        command
    };
    let mut process = Daemon::spawn(
        relay().args(["--listen", "127.0.0.1:0"]),
        folder.path().join("log"),
    );
    process.wait_for("hive join ");
    assert!(relay().arg("vaults").run().ok().contains("default"));
    assert_eq!(process.end(Signal::SIGINT), Some(0));
}

#[test]
fn without_postgres_the_error_gives_the_install_command() {
    let folder = scratch();
    let mut relay = Command::new(binary("hive-relay"));
    relay
        .env_clear()
        .env("HIVE_POSTGRES_BIN", folder.path())
        .env("HIVE_RELAY_DATA_DIR", folder.path());
    relay
        .args(["--listen", "127.0.0.1:0"])
        .run()
        .fails_with("apt install postgresql");
}

/// Runs the relay with these scripts in place of Postgres's programs.
fn start_with_programs(
    programs: &[(&str, &str)],
    only_those: bool,
) -> (tempfile::TempDir, Command) {
    let folder = scratch();
    for (name, script) in programs {
        let create = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod 755 "$0""#;
        Command::new("sh")
            .args(["-c", create])
            .arg(folder.path().join(name))
            .arg(script)
            .run()
            .ok();
    }
    let mut relay = Command::new(binary("hive-relay"));
    relay
        .env_remove("DATABASE_URL")
        .env("HIVE_RELAY_DATA_DIR", folder.path().join("data"));
    if only_those {
        relay.env("HIVE_POSTGRES_BIN", folder.path());
    } else {
        relay.env(
            "PATH",
            format!("{}:{}", folder.path().display(), env!("PATH")),
        );
    }
    relay.args(["--listen", "127.0.0.1:0"]);
    (folder, relay)
}

#[test]
fn a_newer_initdb_with_no_server_beside_it_is_passed_over() {
    let client_only = [("initdb", "echo 'initdb (PostgreSQL) 99.0'")];
    let (folder, mut relay) = start_with_programs(&client_only, false);
    Daemon::spawn(&mut relay, folder.path().join("log")).wait_for("hive join ");
    let (_folder, mut relay) = start_with_programs(&client_only, true);
    relay.run().fails_with("apt install postgresql");
}
