//! Every feature in an encrypted vault, and what the relay is left with.

use std::{fs, process::Stdio};

use hive_protocol::limits;
use hive_tests::{
    McpClient, Project, Relay, Run, VAULT, Workstation, eventually, git, replace_line, texts,
    until, write_file,
};
use serde_json::json;

use super::{encrypted_relay, reports};
use crate::runs::project::{FIXED, allow, await_turn, commit, show, take, team};

/// It stands in every text, file and name that is meant to be sealed.
const MARKER: &str = "zanzibar";

fn marked(words: &str) -> String {
    format!("{MARKER} {words}")
}

/// The database, as text and as bytes, its backup, and the relay's output.
fn assert_no_trace(relay: &Relay, machines: &[&Workstation]) {
    machines.iter().for_each(|machine| machine.settle());
    let holding = |text: &str| {
        let tables = relay.sql("select tablename::text from pg_tables where schemaname = 'public'");
        let holds = |table: &String| {
            let found =
                format!("strpos(t::text, '{text}') + strpos(t::text, encode('{text}', 'hex')) > 0");
            !relay
                .sql(&format!("select 'x' from {table} t where {found}"))
                .is_empty()
        };
        Vec::from_iter(tables.into_iter().filter(holds))
    };
    assert_eq!(holding(MARKER), [""; 0]);
    assert!(
        holding("laptop").contains(&"entries".into()),
        "the search finds what is in clear"
    );
    let backup = machines[0]
        .program("pg_restore")
        .arg("--file=-")
        .arg(relay.backup())
        .run()
        .ok();
    let as_hex: String = MARKER.bytes().map(|byte| format!("{byte:02x}")).collect();
    assert!(backup.contains("laptop") && !backup.contains(MARKER) && !backup.contains(&as_hex));
    assert!(!relay.process.log().contains(MARKER));
    for machine in machines {
        assert_eq!(
            reports(machine, "tampered"),
            0,
            "{}",
            machine.connector_log()
        );
    }
}

#[test]
fn messages_notes_questions_files_and_leanctx_leave_no_trace() {
    let relay = encrypted_relay();
    let [laptop, desk] = ["laptop", "desk"].map(|name| Workstation::joined(&relay, name));
    let [author, reader] = [&laptop, &desk].map(|machine| {
        machine.hive(&["link", VAULT, "--knowledge", "on"]).ok();
        machine.bus.register("agent", "coder", &machine.checkout)
    });
    author.post_all([
        json!({"message": marked("post"), "category": MARKER, "metadata": {MARKER: MARKER}}),
    ]);
    assert_eq!(reader.receive(1), [marked("post")]);
    author.share([format!("{MARKER}={MARKER}")]);
    author.write_diary("Decision", &marked("diary"));
    until("the memory has crossed", || {
        desk.bus
            .knowledge(&desk.checkout)
            .to_string()
            .contains(MARKER)
            && !desk.bus.diaries(&desk.checkout).is_empty()
    });

    let log = marked("line\n").repeat(20_000);
    write_file(&laptop.checkout, &format!("{MARKER}.log"), &log);
    let name = format!("{MARKER}.log");
    let id = laptop.id(&[
        "send",
        "--private",
        "--to",
        "@desk/bob",
        &marked("private"),
        "--attach",
        &name,
    ]);
    let mut bob = McpClient::start(desk.command().args(["mcp", "--as", "bob"]));
    until("the tool shows it", || {
        bob.call("inbox", json!({}))
            .unwrap()
            .contains(&marked("private"))
    });
    bob.close();
    desk.hive(&["show", &id, "--save", "saved"]).ok();
    assert_eq!(
        fs::read_to_string(desk.checkout.join("saved").join(&name)).unwrap(),
        log
    );

    let choices = format!("{MARKER},no");
    let question = [
        "--json",
        "ask",
        "@desk/human",
        &marked("question"),
        "--choices",
        &choices,
        "--as",
        "ann",
    ];
    let asking = laptop
        .command()
        .args(question)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let asked = eventually("it is asked", || {
        texts(
            &desk.json(&["log", "--search", "question"])["entries"],
            "id",
        )
        .pop()
    });
    desk.hive(&["reply", &asked, &marked("answer"), "--as", "human"])
        .ok();
    assert!(
        String::from_utf8(asking.wait_with_output().unwrap().stdout)
            .unwrap()
            .contains(&marked("answer"))
    );

    laptop
        .hive(&[
            "note",
            "set",
            "plan",
            &marked("note"),
            "--status",
            &marked("status"),
            "--as",
            "ann",
        ])
        .ok();
    until("the note has come", || {
        desk.hive(&["note", "get", "plan"])
            .stdout
            .contains(&marked("note"))
    });
    until("the status shows", || {
        desk.hive(&["who"]).ok().contains(&marked("status"))
    });

    let mistake = laptop.id(&["send", &marked("mistake")]);
    until("it has come", || {
        desk.hive(&["show", &mistake]).stdout.contains("mistake")
    });
    relay.cli(&["redact", "--vault", VAULT, &mistake]).ok();
    laptop.hive(&["redact", &id]).ok();
    until("both are gone", || {
        [&mistake, &id]
            .iter()
            .all(|id| desk.hive(&["show", id]).ok().contains("[redacted]"))
    });

    // The longest body, of characters that JSON writes longest.
    let longest = format!(
        "{MARKER}{}",
        "\u{1}".repeat(limits::BODY_BYTES - MARKER.len())
    );
    let id = laptop
        .command()
        .args(["--json", "send", "-"])
        .run_with_input(&longest)
        .json()["id"]
        .take();
    until("it has come whole", || {
        desk.json(&["log", "--kind=message", "--limit=1"])["entries"][0]["id"] == id
    });
    assert_eq!(
        desk.json(&["log", "--kind=message", "--limit=1"])["entries"][0]["body"],
        longest
    );
    assert_no_trace(&relay, &[&laptop, &desk]);
}

#[test]
fn the_radar_friction_tasks_and_handoffs_leave_no_trace() {
    let relay = encrypted_relay();
    let secret_file = format!("{MARKER}.rs");
    let project = Project::with_files([secret_file.as_str(), "busy.rs", "quiet.rs"]);
    let [laptop, desk] = ["laptop", "desk"].map(|name| project.workstation(&relay, name));
    git(&laptop.checkout, &["switch", "--quiet", "--create", MARKER]);
    replace_line(&laptop.checkout, "busy.rs", 1, MARKER);
    for machine in [&laptop, &desk] {
        replace_line(&machine.checkout, &secret_file, 5, &marked(&machine.name));
        machine.overlap(&[]);
    }
    until("the conflict is seen", || {
        desk.overlap(&[])["overlaps"][0]["verdict"] == "conflict"
    });
    let conflicts = eventually("it is counted", || {
        Some(desk.json(&["friction"])["conflicts"].take()).filter(|it| it["predicted"] == 1)
    });
    assert_eq!(
        conflicts["hottest_files"],
        json!([{"path": secret_file, "conflicts": 1}])
    );

    let busy = laptop.id(&[
        "task",
        "add",
        &marked("busy"),
        "--paths",
        "busy.rs",
        "--as",
        "lead",
    ]);
    laptop
        .hive(&[
            "task",
            "add",
            &marked("quiet"),
            "--paths",
            "quiet.rs",
            "--as",
            "lead",
        ])
        .ok();
    let taken = desk.json(&["task", "next", "--as", "bob"]);
    assert_eq!(
        taken["text"],
        marked("quiet"),
        "nobody is changing its path"
    );
    laptop
        .hive(&[
            "task",
            "cancel",
            taken["id"].as_str().unwrap(),
            "--as",
            "lead",
        ])
        .ok();
    let is_told = |machine: &Workstation, worker, words: &str| {
        until(words, || {
            machine
                .receive(worker, 1)
                .iter()
                .any(|body| body.contains(words))
        });
    };
    is_told(&desk, "bob", "@laptop/lead cancelled task");
    desk.hive(&["lease", "acquire", "deploy:staging", "--as", "bob"])
        .ok();
    laptop
        .hive(&["lease", "release", "deploy:staging", "--force"])
        .ok();
    is_told(&desk, "bob", "by force");

    assert_eq!(laptop.id(&["task", "next", "--as", "ann"]), busy);
    let handoff = laptop.id(&[
        "handoff",
        "offer",
        "--to",
        "@desk/bob",
        &marked("handoff"),
        "--with-changes",
        "--as",
        "ann",
    ]);
    is_told(&desk, "bob", &marked("handoff"));
    assert_eq!(
        desk.json(&["handoff", "list"])["handoffs"][0]["branch"],
        MARKER
    );
    let worktree = desk.home.join("taken");
    desk.hive(&[
        "handoff",
        "accept",
        &handoff,
        "--worktree",
        worktree.to_str().unwrap(),
        "--as",
        "bob",
    ])
    .ok();
    assert!(
        fs::read_to_string(worktree.join(&secret_file))
            .unwrap()
            .contains(&marked("laptop"))
    );
    desk.hive(&["task", "done", &handoff, &marked("done"), "--as", "bob"])
        .ok();
    is_told(&laptop, "lead", "is done, as handoff");
    laptop
        .hive(&[
            "handoff",
            "offer",
            "--to",
            "@desk/nobody",
            &marked("late"),
            "--deadline",
            "1s",
            "--as",
            "eve",
        ])
        .ok();
    is_told(&laptop, "eve", "The work is still yours");
    assert_no_trace(&relay, &[&laptop, &desk]);
}

#[test]
fn a_run_leaves_no_trace() {
    let relay = encrypted_relay();
    let [lead, laptop, desk] = team(&relay, ["lead", "laptop", "desk"]);
    allow(
        &lead,
        &["--unattended"],
        &format!("echo {MARKER}; sh tests/run.sh"),
    );
    let task = marked(&"x".repeat(16_000));
    let terms = [
        "--check=tests",
        "--protect=tests",
        "--implementer=@laptop,@desk",
        "--reviewer=@lead",
        "--verifier=lead",
    ];
    let run = lead.id(&[&["run", "open", &task], &terms[..]].concat());
    let [longer, shorter] = [(&laptop, 3), (&desk, 1)].map(|(machine, lines)| {
        await_turn(machine, &format!("hive run take {run}"));
        let (code, protected) = (
            FIXED.to_owned() + &format!("# {MARKER}\n").repeat(lines),
            format!("tests/{MARKER}"),
        );
        let commit = commit(
            &take(machine, &run),
            &[("share.sh", code.as_bytes()), (&protected, b"x")],
        );
        machine.hive(&["run", "submit", &run]).ok();
        commit
    });
    assert!(
        lead.hive(&["run", "diff", &run, &longer])
            .ok()
            .contains(MARKER)
    );
    lead.hive(&["run", "review", &run, &shorter, "--approve"])
        .ok();
    lead.hive(&[
        "run",
        "review",
        &run,
        &longer,
        "--approve",
        "--prefer",
        "--comment",
        &marked("review"),
    ])
    .ok();
    await_turn(&lead, "@laptop won");
    let check = &show(&desk, &run)["candidates"][0]["submissions"][0]["checks"][0];
    assert!(check["output"].as_str().unwrap().contains(MARKER));
    assert_eq!(check["protected_edits"], json!([format!("tests/{MARKER}")]));
    assert!(
        lead.json(&["run", "list"])["runs"][0]["title"]
            .as_str()
            .unwrap()
            .starts_with(MARKER)
    );
    lead.hive(&["run", "apply", &run]).ok();
    assert_no_trace(&relay, &[&lead, &laptop, &desk]);
}
