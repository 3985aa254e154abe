use std::fs;

use hive_tests::{Relay, SmallDisk, VAULT, Workstation, texts, until};

#[test]
fn a_state_file_of_garbage_is_set_aside_and_unread_entries_are_fetched_again() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let mut desk = Workstation::joined(&relay, "desk");
    let agent = desk.bus.register("agent", "coder", &desk.checkout);
    laptop.say("read long ago");
    agent.receive(1);
    stop_once_its_place_is_saved(&mut desk, &laptop);
    desk.resume();
    laptop.say("unread");
    desk.settle();
    desk.stop();
    fs::remove_file(desk.state.join("state.db-wal")).ok();
    fs::write(desk.state.join("state.db"), "garbage ".repeat(1_000)).unwrap();

    assert!(desk.hive(&["status"]).stderr.contains("was damaged"));
    desk.resume();
    desk.hive(&["send", "--to", "@laptop", "working again"])
        .ok();
    desk.settle();
    assert_eq!(
        (texts(&desk.inbox("person"), "body"), agent.receive(1)),
        (vec!["unread".into()], vec!["unread".into()])
    );
    assert!(fs::read_dir(&desk.state).unwrap().any(|file| {
        file.unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with("damaged-")
    }));
}

#[test]
fn waiting_entries_are_rescued_from_a_partly_damaged_state_file() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let mut laptop = Workstation::joined(&relay, "laptop");
    laptop.stop();
    ["one", "two"]
        .iter()
        .for_each(|body| drop(laptop.hive(&["send", body]).ok()));
    let page: i64 = super::state(&laptop)
        .query_row(
            "select rootpage from sqlite_schema where name = 'workers'",
            [],
            |row| row.get(0),
        )
        .unwrap();
    let mut bytes = fs::read(laptop.state.join("state.db")).unwrap();
    bytes[(page as usize - 1) * 4_096..][..4_096].fill(0xff);
    fs::write(laptop.state.join("state.db"), bytes).unwrap();

    laptop.resume();
    laptop.wait_for_problem("2 entries could be rescued");
    laptop.settle();
    assert_eq!(texts(&observer.log(), "body"), ["one", "two"]);
}

/// A stopped workstation with 20 entries waiting, and their bodies.
fn with_twenty_waiting(relay: &Relay) -> (Workstation, Vec<String>) {
    let mut laptop = Workstation::joined(relay, "laptop");
    laptop.stop();
    let bodies: Vec<_> = (0..20)
        .map(|n| format!("{n} {}", "x".repeat(900)))
        .collect();
    for body in &bodies {
        laptop.hive(&["send", "--as", "ann", body]).ok();
    }
    (laptop, bodies)
}

/// The last page of a table, counted from 0.
fn last_page(workstation: &Workstation, table: &str) -> usize {
    let sql = "select max(pageno) - 1 from dbstat where name = ?";
    super::state(workstation)
        .query_row(sql, [table], |row| row.get::<_, u32>(0))
        .unwrap() as usize
}

#[test]
fn a_state_file_that_is_cut_short_loses_no_waiting_entry_that_has_a_copy() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let (mut laptop, bodies) = with_twenty_waiting(&relay);
    let end = last_page(&laptop, "outbox") * 4_096;
    let mut bytes = fs::read(laptop.state.join("state.db")).unwrap();
    // The outbox loses a page, and the file ends before its header says that it does.
    bytes[end..][..4_096].fill(0xff);
    let pages = (bytes.len() / 4_096 + 1) as u32;
    bytes[28..32].copy_from_slice(&pages.to_be_bytes());
    fs::write(laptop.state.join("state.db"), bytes).unwrap();
    laptop.hive(&["status"]);
    laptop.resume();
    laptop.wait_for_problem("20 entries could be rescued");
    laptop.settle();
    assert_eq!(texts(&observer.log(), "body"), bodies);
    assert_eq!(laptop.inbox("ann"), serde_json::json!([]));
}

#[test]
fn the_sender_is_told_of_waiting_entries_that_damage_has_destroyed() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let (mut laptop, bodies) = with_twenty_waiting(&relay);
    let pages = ["outbox", "entries"].map(|table| last_page(&laptop, table));
    let mut bytes = fs::read(laptop.state.join("state.db")).unwrap();
    pages
        .iter()
        .for_each(|page| bytes[page * 4_096..][..4_096].fill(0xff));
    fs::write(laptop.state.join("state.db"), bytes).unwrap();
    laptop.hive(&["status"]);
    laptop.resume();
    let notice = laptop.receive("ann", 1).remove(0);
    laptop.settle();
    let sent = texts(&observer.log(), "body");
    assert!(
        (15..20).contains(&sent.len()) && bodies.starts_with(&sent),
        "{}",
        sent.len()
    );
    assert!(
        notice.contains(&format!("and {} entr", 20 - sent.len())),
        "{notice}"
    );
}

#[test]
fn forwarding_goes_on_while_git_hangs() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let mut laptop = Workstation::new("laptop");
    let git = laptop.home.join("git");
    let script = "#!/bin/sh\ncase \"$*\" in *ls-files*) : >\"$0.hangs\"; exec sleep 600;; \
        esac\nPATH=${PATH#*:} exec git \"$@\"\n";
    fs::write(&git, script).unwrap();
    fs::set_permissions(&git, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        laptop.home.display(),
        std::env::var("PATH").unwrap()
    );
    laptop.env.push(("PATH".into(), path));
    let laptop = laptop.join(&relay, &relay.url);
    until("git hangs", || git.with_extension("hangs").exists());
    laptop
        .bus
        .register("agent", "coder", &laptop.checkout)
        .post(None, "meanwhile");
    until("the post has crossed", || {
        texts(&observer.log(), "body") == ["meanwhile"]
    });
}

#[test]
fn files_from_a_newer_hive_are_refused_and_left_unchanged() {
    let relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    laptop.stop();
    let refuses = |file: &str| {
        let before = fs::read(laptop.state.join(file)).unwrap();
        for command in [&["send", "x"][..], &["connect"], &["link", VAULT]] {
            laptop.hive(command).fails_with("newer hive");
        }
        assert_eq!(fs::read(laptop.state.join(file)).unwrap(), before);
    };
    for (file, old, new) in [
        ("config.toml", "format = 1", "format = 2\nfuture = true"),
        ("credentials.json", "\"format\": 1", "\"format\": 2"),
    ] {
        let text = fs::read_to_string(laptop.state.join(file)).unwrap();
        fs::write(laptop.state.join(file), text.replace(old, new)).unwrap();
        refuses(file);
        fs::write(laptop.state.join(file), text).unwrap();
    }
    super::state(&laptop)
        .pragma_update(None, "user_version", 99)
        .unwrap();
    refuses("state.db");
}

#[test]
fn settings_work_as_editors_save_them_or_the_message_names_the_cause() {
    let relay = Relay::start();
    let observer = relay.machine("observer");
    let laptop = Workstation::joined(&relay, "laptop");
    let config = laptop.state.join("config.toml");
    let credentials = laptop.state.join("credentials.json");
    let text = format!(
        "# my note\noutbox_limit = 500\n{}",
        fs::read_to_string(&config).unwrap()
    );
    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (bytes, cause) in [
        (utf16, "not UTF-8"),
        (
            text.replace("share =", "shar =").into(),
            "unknown field `shar`",
        ),
        (text.replace("\"all\"", "all").into(), "line "),
    ] {
        fs::write(&config, bytes).unwrap();
        laptop.hive(&["send", "x"]).fails_with(cause);
    }

    for (file, text) in [
        (&config, text),
        (&credentials, fs::read_to_string(&credentials).unwrap()),
    ] {
        fs::write(file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    }
    laptop.hive(&["link", VAULT, "--share", "addressed"]).ok();
    laptop
        .bus
        .register("agent", "coder", &laptop.checkout)
        .post(Some("#payments"), "the connector carried on");
    until("the entry has crossed", || {
        texts(&observer.log(), "body") == ["the connector carried on"]
    });
    assert!(fs::read_to_string(&config).unwrap().contains("# my note"));
}

#[test]
fn a_checkout_that_moved_is_named_with_the_command_that_mends_it() {
    let relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    let moved = laptop.home.join("moved");
    fs::rename(
        std::mem::replace(&mut laptop.checkout, moved.clone()),
        &moved,
    )
    .unwrap();
    laptop.hive(&["send", "x"]).fails_with("is gone");
    laptop.hive(&["doctor"]).fails_with("hive link payments");

    laptop.hive(&["link", VAULT]).ok();
    laptop
        .bus
        .register("agent", "coder", &moved)
        .post(None, "from the new place");
    laptop.settle();
    assert_eq!(
        (
            texts(&relay.machine("observer").log(), "body"),
            laptop.problems()
        ),
        (vec!["from the new place".into()], vec![])
    );
}

#[test]
#[ignore = "needs root, to mount a small disk: .ci/faults runs this"]
fn a_full_disk_refuses_clearly_leaves_the_bus_usable_and_recovers() {
    let relay = Relay::start();
    let disk = SmallDisk::mount();
    let observer = relay.machine("observer");
    let mut laptop = Workstation::new("laptop");
    laptop.state = disk.path().join("hive");
    laptop
        .join_with_code(&relay.url, &relay.invite(VAULT, &[]))
        .ok();
    let agent = laptop.bus.register("agent", "coder", &laptop.checkout);
    let long = "x".repeat(60_000);
    laptop.settle();

    disk.fill();
    laptop.hive(&["doctor"]).fails_with("may be full");
    laptop.hive(&["send", &long]).fails_with("may be full");
    agent.post(None, &long);
    observer.say("inbound");
    let neighbour = laptop.bus.register("neighbour", "coder", &laptop.checkout);
    assert_eq!(neighbour.read_bodies(), std::slice::from_ref(&long));

    disk.make_room();
    assert_eq!(agent.receive(1), ["inbound"]);
    until("the post has crossed", || {
        texts(&observer.log(), "body") == ["inbound", &long]
    });
}

#[test]
fn a_state_file_that_was_deleted_is_reported_and_old_entries_do_not_come_again() {
    let relay = Relay::start();
    let laptop = relay.machine("laptop");
    let mut desk = Workstation::joined(&relay, "desk");
    laptop.say("read long ago");
    desk.receive("bob", 1);
    stop_once_its_place_is_saved(&mut desk, &laptop);
    ["state.db", "state.db-wal", "state.db-shm"]
        .iter()
        .for_each(|file| _ = fs::remove_file(desk.state.join(file)));
    laptop.say("new");

    desk.resume();
    desk.wait_for_problem("was missing");
    assert_eq!(desk.receive("bob", 1), ["new"]);
}

fn stop_once_its_place_is_saved(reader: &mut Workstation, sender: &hive_tests::Machine) {
    until("the place has been saved", || {
        let saved = fs::read_to_string(reader.state.join("resume.json")).unwrap_or_default();
        !saved.is_empty() && !saved.contains(sender.log()[0]["stored_at"].as_str().unwrap())
    });
    reader.stop();
}

#[test]
fn the_lock_files_of_forgotten_workers_are_removed_and_those_of_known_ones_stay() {
    let relay = Relay::start();
    let mut laptop = Workstation::joined(&relay, "laptop");
    laptop
        .hive(&["send", "--as", "alice", "--to", "local", "hello"])
        .ok();
    laptop.receive("bob", 1);
    laptop.stop();
    let locks = laptop.state.join("locks");
    let bobs = locks.join("reader.2");
    let forgotten = locks.join("reader.99");
    fs::copy(&bobs, &forgotten).unwrap();

    laptop.resume();
    until("the file is removed", || !forgotten.exists());
    assert!(bobs.exists() && locks.join("config").exists());
}
