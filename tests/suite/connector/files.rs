//! Attachments.

use std::{fs, os::unix::fs::symlink, time::Duration};

use hive_tests::{
    Answer, Fault, McpClient, Proxy, Relay, Run, Workstation, peak_memory, until, write_file,
};
use reqwest::Method;
use serde_json::json;
use sha2::{Digest, Sha256};

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    rand::fill(&mut noise[..]);
    noise
}

fn hash(content: &[u8]) -> String {
    Sha256::digest(content)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn attach(machine: &Workstation, content: &[u8], options: &[&str]) -> String {
    write_file(&machine.checkout, "shot.png", content);
    machine.id(&[&["send", "--as", "ann", "--attach", "shot.png"], options].concat())
}

#[track_caller]
fn fetch(machine: &Workstation, id: &str) -> Vec<u8> {
    fs::read(
        machine.json(&[
            "show",
            id,
            "--save",
            &format!("{}/{id}", machine.home.display()),
        ])["saved"][0]
            .as_str()
            .unwrap(),
    )
    .unwrap()
}

#[test]
fn a_file_is_sent_offline_as_it_was_then_and_is_fetched_only_on_demand() {
    let mut relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let content = noise(1_500_000);
    relay.stop();
    let id = attach(&laptop, &content, &["--to", "@desk", "see\r\n\u{1b}[this]"]);
    let empty = attach(&laptop, b"", &[]);
    relay.resume();
    laptop.settle();
    desk.settle();
    let shown = desk.hive(&["inbox"]).ok();
    assert!(
        shown.contains("file: shot.png (1.4 MiB)")
            && shown.contains(&format!("hive show {id} --save")),
        "{shown}"
    );
    assert!(!desk.state.join("blobs").join(hash(&content)).exists());
    assert!(fetch(&desk, &id) == content && fetch(&desk, &empty).is_empty());
    assert_eq!(
        desk.hive(&["show", &id, "--raw"]).ok(),
        "see\r\n\u{1b}[this]"
    );
}

#[test]
fn a_received_name_stays_in_the_folder_and_overwrites_nothing() {
    let relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    let sender = relay.machine("sender");
    let names = [
        "../../escaped",
        "/etc/passwd",
        "notes.txt",
        "link",
        ".git",
        "..",
        "notes.txt",
    ];
    let contents = (0..names.len()).map(|n| format!("content {n}"));
    let named = |(name, content): (&&str, String)| json!({"name": name, "sha256": hash(content.as_bytes()), "size": content.len()});
    let attachments: Vec<_> = names.iter().zip(contents.clone()).map(named).collect();
    let id = sender.append(
        json!([{"key": "k", "worker": "w", "body": "", "data": {"attachments": attachments}}]),
    )[0]["id"]
        .take();
    let id = id.as_str().unwrap();
    let upload = |named: &str, body: &str| {
        let path = sender.path(&format!("entries/{id}/blobs/{}", hash(named.as_bytes())));
        Answer::of(sender.request(Method::PUT, &path).body(body.to_owned()))
    };
    upload("content 0", "content X").problem(400, "invalid_request");
    upload("unnamed", "unnamed").problem(404, "not_found");
    contents.for_each(|content| drop(upload(&content, &content).ok()));

    let folder = desk.home.join("deep/inbox");
    write_file(&folder, "notes.txt", "mine");
    symlink(desk.home.join("outside"), folder.join("link")).unwrap();
    for _ in 0..2 {
        desk.hive(&["show", id, "--save", folder.to_str().unwrap()])
            .ok();
    }
    let mut saved: Vec<_> = fs::read_dir(&folder)
        .unwrap()
        .map(|it| it.unwrap().file_name())
        .collect();
    saved.sort();
    assert_eq!(
        saved,
        [
            "attachment",
            "escaped",
            "git",
            "link",
            "link-2",
            "notes-2.txt",
            "notes-3.txt",
            "notes.txt",
            "passwd"
        ]
    );
    assert_eq!(
        fs::read_to_string(folder.join("notes.txt")).unwrap(),
        "mine"
    );
    assert!(!desk.home.join("outside").exists() && !desk.home.join("escaped").exists());
}

#[test]
fn a_file_is_as_private_as_its_entry_even_to_one_who_knows_its_hash() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let third = relay.machine("third");
    let id = attach(&laptop, b"plans", &["--to", "@desk", "--private"]);
    laptop.settle();
    assert_eq!(fetch(&desk, &id), b"plans");

    let named = json!({"attachments": [{"name": "x", "sha256": hash(b"plans"), "size": 5}]});
    let own =
        third.append(json!([{"key": "k", "worker": "w", "body": "", "data": named}]))[0]["id"]
            .take();
    let path = |id: &str| third.path(&format!("entries/{id}/blobs/{}", hash(b"plans")));
    third.get(&path(&id)).problem(404, "not_found");
    relay
        .read_only(hive_tests::VAULT)
        .get(&path(&id))
        .problem(404, "not_found");
    assert_eq!(
        Answer::of(
            third
                .request(Method::PUT, &path(own.as_str().unwrap()))
                .body("")
        )
        .ok()["received"],
        0
    );
    third
        .get(&path(own.as_str().unwrap()))
        .problem(409, "out_of_turn");
}

#[test]
fn what_cannot_be_attached_is_refused_with_a_next_step() {
    let relay = Relay::builder().args(&["--file-quota", "100KiB"]).start();
    let laptop = Workstation::joined(&relay, "laptop");
    let send = |file| laptop.hive(&["send", "--attach", file, "see"]);
    let log = format!(
        "{}token=ghp_{}\n",
        "compiling\n".repeat(26_213),
        "a1".repeat(18)
    );
    write_file(&laptop.checkout, "build.log", &log);
    send("build.log").fails_with("GitHub token");
    let utf16 = "\u{feff}"
        .encode_utf16()
        .chain(log.encode_utf16())
        .flat_map(u16::to_le_bytes);
    write_file(&laptop.checkout, "build.log", utf16.collect::<Vec<_>>());
    send("build.log").fails_with("GitHub token");
    fs::File::create(laptop.checkout.join("core"))
        .unwrap()
        .set_len((32 << 20) + 1)
        .unwrap();
    send("core").fails_with("over the limit of 32.0 MiB");
    send(".git").fails_with("make an archive");
    send("missing").fails_with("cannot attach missing");
    laptop
        .command()
        .args(["send", "-"])
        .run_with_input(b"\x89PNG\r\n")
        .fails_with("--attach");
    assert_eq!(laptop.json(&["log"])["entries"], json!([]));

    attach(&laptop, &noise(200_000), &[]);
    assert!(laptop.receive("ann", 1)[0].contains("--file-quota"));
}

#[test]
fn an_agent_attaches_only_what_is_in_its_project_and_saves_what_it_is_sent() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    fs::create_dir(laptop.home.join("tmp")).unwrap();
    let mut ann = McpClient::start(
        laptop
            .command()
            .env("TMPDIR", laptop.home.join("tmp"))
            .args(["mcp", "--as", "ann"]),
    );
    write_file(&laptop.home, "diary", "private");
    symlink(laptop.home.join("diary"), laptop.checkout.join("link")).unwrap();
    for outside in ["../../diary", "link", ".git/config"] {
        let refusal = ann
            .call("send", json!({"text": "", "attach": [outside]}))
            .unwrap_err();
        assert!(refusal.contains("outside the project's files"), "{refusal}");
    }
    write_file(&laptop.checkout, "build.log", "it failed");
    ann.call("send", json!({"text": "see", "attach": ["build.log"]}))
        .unwrap();

    let id = desk.json(&["inbox", "--wait", "60s"])["entries"][0]["id"].take();
    let mut bob = McpClient::start(desk.command().args(["mcp", "--as", "bob"]));
    let saved = bob.call("log", json!({"id": id, "save": true})).unwrap();
    assert_eq!(
        fs::read_to_string(saved.lines().nth(1).unwrap()).unwrap(),
        "it failed"
    );
}

#[test]
fn a_slow_upload_holds_up_no_entry_and_goes_on_where_it_broke_off() {
    let relay = Relay::start();
    let proxy = Proxy::to(&[relay.address()]);
    let laptop = Workstation::joined_via(&relay, &proxy.url, "laptop");
    let desk = Workstation::joined(&relay, "desk");
    proxy.set(Fault::Slow {
        delay: Duration::ZERO,
        bytes_per_second: 100_000,
    });
    let content = noise(16 << 20);
    let id = attach(&laptop, &content, &["first"]);
    until("a part has come", || {
        relay.sql("select count(*)::text from blob_parts") != ["0"]
    });
    laptop.hive(&["send", "second"]).ok();
    assert_eq!(desk.receive("bob", 2), ["first", "second"]);
    assert_eq!(relay.sql("select is_whole::text from blobs"), ["false"]);

    let first_part = || relay.sql("select xmin::text from blob_parts where start = 0");
    let before = first_part();
    laptop.kill_connector();
    proxy.set(Fault::None);
    laptop.settle();
    assert_eq!(first_part(), before);
    write_file(
        &desk.state,
        &format!("blobs/{}.partial", hash(&content)),
        &content[..1_000],
    );
    assert!(fetch(&desk, &id) == content);
}

#[test]
fn files_are_in_backups_come_back_after_a_restore_and_go_with_their_entries() {
    let mut relay = Relay::start();
    let [mut old, laptop, desk] =
        ["old", "laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let backed_up = attach(&old, b"in the backup", &[]);
    old.settle();
    old.stop();
    let backup = relay.backup();
    let lost = attach(&laptop, b"after the backup", &[]);
    laptop.settle();
    desk.settle();

    relay.replace_database(Some(&backup));
    until("both are stored", || {
        relay.sql("select count(*)::text from blobs where is_whole") == ["2"]
    });
    assert_eq!(
        [fetch(&desk, &backed_up), fetch(&desk, &lost)],
        [&b"in the backup"[..], b"after the backup"]
    );

    let _forgetful = Relay::builder()
        .database(&relay.database_url())
        .args(&["--retention", "1s"])
        .start();
    until("they are collected", || {
        relay.sql("select count(*)::text from blob_parts") == ["0"]
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn the_largest_file_costs_no_program_more_than_sixteen_megabytes() {
    let relay = Relay::start();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let mut agents = [&laptop, &desk]
        .map(|machine| McpClient::start(machine.command().args(["mcp", "--as", "agent"])));
    let pids = [
        relay.process.pid(),
        laptop.connector_pid().unwrap(),
        agents[0].pid(),
        agents[1].pid(),
    ];
    let mut peaks_after = |bytes| {
        let content = noise(bytes);
        write_file(&laptop.checkout, "core", &content);
        agents[0]
            .call("send", json!({"text": "", "attach": ["core"]}))
            .unwrap();
        laptop.settle();
        let id = desk.json(&["inbox", "--wait", "60s"])["entries"][0]["id"].take();
        let saved = agents[1]
            .call("log", json!({"id": id, "save": true}))
            .unwrap();
        assert!(fs::read(saved.lines().nth(1).unwrap()).unwrap() == content);
        pids.map(peak_memory)
    };
    let (small, large) = (peaks_after(100), peaks_after(32 << 20));
    let growth: Vec<_> = large
        .iter()
        .zip(small)
        .map(|(large, small)| large.saturating_sub(small))
        .collect();
    println!("the relay, the connector, the sender and the receiver grew by {growth:?} bytes");
    assert!(growth.iter().all(|bytes| *bytes < 16_000_000), "{growth:?}");
}
