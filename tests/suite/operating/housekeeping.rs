//! Deleting a vault, and posting from a CI job.

use hive_tests::{Project, Relay, VAULT, Workstation, replace_line, texts, until};
use serde_json::{Value, json};

/// The tables that have rows of some vault other than `kept`.
fn tables_with_rows_beside(relay: &Relay, kept: &str) -> Vec<String> {
    let tables = relay.sql(
        "select table_name::text from information_schema.columns
         where table_schema = 'public' and column_name = 'vault_id' order by 1",
    );
    let has_rows = |table: &String| {
        let query = format!(
            "select 'x' from {table} where vault_id <> (select id from vaults where name = '{kept}') limit 1"
        );
        !relay.sql(&query).is_empty()
    };
    tables.into_iter().filter(has_rows).collect()
}

#[test]
fn a_deleted_vault_leaves_no_row_and_its_entries_do_not_return_under_its_name() {
    let relay = Relay::start();
    let other = relay.machine_in("other", "neighbour");
    other.say("stays");
    let project = Project::with_files(["a.rs"]);
    let [laptop, desk] = ["laptop", "desk"].map(|name| project.workstation(&relay, name));
    let reader = relay.read_only(VAULT);
    laptop
        .hive(&["send", "--to", "@desk", "--attach", "a.rs", "doomed"])
        .ok();
    desk.receive("dev", 1);
    laptop.hive(&["send", "--to", "@*/human", "doomed"]).ok();
    laptop.hive(&["note", "set", "plan", "doomed"]).ok();
    laptop
        .hive(&["task", "add", "doomed", "--paths", "src"])
        .ok();
    desk.hive(&["task", "next"]).ok();
    laptop
        .hive(&["lease", "acquire", "src"])
        .fails_with("is leased");
    replace_line(&laptop.checkout, "a.rs", 1, "ours");
    replace_line(&desk.checkout, "a.rs", 1, "theirs");
    until("the vault has some of everything", || {
        let used = tables_with_rows_beside(&relay, "other");
        [
            "blobs",
            "predicted_conflicts",
            "receipts",
            "presence",
            "friction",
        ]
        .iter()
        .all(|it| used.contains(&it.to_string()))
    });

    relay.cli(&["vault", "rm", VAULT]).fails_with("--yes");
    reader.get("/v1/vaults/payments/entries").ok();
    relay.cli(&["vault", "rm", VAULT, "--yes"]).ok();
    assert_eq!(tables_with_rows_beside(&relay, "other"), [""; 0]);
    assert_eq!(relay.sql("select count(*)::text from blob_parts"), ["0"]);
    until("its token has ended", || {
        reader.get("/v1/vaults/payments/entries").status == 401
    });
    laptop.wait_for_problem("the vault was deleted");
    assert_eq!(texts(&other.log(), "body"), ["stays"]);
    assert!(relay.cli(&["audit"]).ok().contains("vault_deleted"));
    relay
        .cli(&["vault", "rm", VAULT, "--yes"])
        .fails_with("no vault named");

    laptop
        .hive(&["join", &relay.url, &relay.invite(VAULT, &[])])
        .ok();
    laptop.hive(&["send", "a new start"]).ok();
    laptop.settle();
    let new = relay.machine("observer").read("last=100").ok();
    assert_eq!(texts(&new["entries"], "body"), ["a new start"]);
}

#[test]
fn a_vault_that_takes_a_deleted_ones_name_inherits_no_note_redaction_or_notice() {
    let relay = Relay::start();
    let laptop = Workstation::joined(&relay, "laptop");
    let issue_token = || {
        relay
            .cli(&["token", "--vault", VAULT, "--post-as", "ci"])
            .ok()
    };
    issue_token();
    let id = laptop.id(&["send", "--key", "k", "old"]);
    laptop.hive(&["redact", &id]).ok();
    laptop.hive(&["note", "set", "plan", "old"]).ok();
    laptop.hive(&["send", "--to", "@*/nobody", "unread"]).ok();
    laptop.settle();
    relay.cli(&["vault", "rm", VAULT, "--yes"]).ok();
    laptop.wait_for_problem("the vault was deleted");

    let observer = relay.machine("observer");
    issue_token();
    laptop
        .hive(&["join", &relay.url, &relay.invite(VAULT, &[])])
        .ok();
    until("the machine has noticed", || {
        laptop
            .hive(&["status"])
            .stdout
            .contains("deleted and made again")
    });
    assert_eq!(laptop.hive(&["note", "get", "plan"]).code, Some(1));
    laptop.hive(&["note", "set", "plan", "new"]).ok();
    laptop.hive(&["send", "--key", "k", "new"]).ok();
    laptop.settle();
    let log = observer.read("last=100").ok();
    assert_eq!(texts(&log["entries"], "body"), ["new"; 2]);
    assert_eq!(laptop.inbox("dev"), json!([]));
}

#[test]
fn a_ci_job_posts_screened_messages_under_a_name_that_no_machine_can_take() {
    let relay = Relay::start();
    let desk = Workstation::joined(&relay, "desk");
    relay.machine_in("other", "neighbour");
    let issue = |name| relay.cli(&["token", "--vault", VAULT, "--post-as", name]);
    let [old, new] = [(); 2].map(|()| relay.anonymous().with_token(issue("ci").ok().trim()));
    let entries = |fields: Value| {
        let mut entry = json!({"key": "build-7", "worker": "tests", "body": "main is red"});
        entry
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        json!({"entries": [entry]})
    };
    let path = "/v1/vaults/payments/entries";
    let token = format!("ghp_{}", "a1".repeat(18));
    for (fields, fault) in [
        (json!({"body": token}), "GitHub token"),
        (json!({"extra": {"log": token}}), "GitHub token"),
        (
            json!({"kind": "hive:task", "data": {"step": "add"}}),
            "only messages",
        ),
        (json!({"role": "Human"}), "role human"),
        (
            json!({"to": "@desk", "data": {"question": {"choices": []}}}),
            "cannot ask",
        ),
        (
            json!({"data": {"attachments": [{"name": "a", "size": 1, "sha256": "0".repeat(64)}]}}),
            "cannot attach",
        ),
        (json!({"to": "@dsek"}), "no machine of that name"),
    ] {
        let refusal = old.post(path, entries(fields)).text;
        assert!(
            refusal.contains(fault) && !refusal.contains("desk") && !refusal.contains(&token),
            "{refusal}"
        );
    }
    let statuses = [&old, &new]
        .map(|job| job.post(path, entries(json!({}))).ok()["results"][0]["status"].take());
    assert_eq!(statuses, ["stored", "duplicate"]);
    let shown = desk.hive(&["inbox", "--wait", "60s"]).ok();
    assert!(
        shown.contains("from @ci/tests") && shown.contains("main is red"),
        "{shown}"
    );
    let posted = &texts(&desk.json(&["log"])["entries"], "id")[0];
    desk.hive(&["reply", posted, "On it"]);
    until("the answer is refused", || {
        let status = desk.hive(&["status"]).stdout;
        status.contains("A CI job or a machine that has left cannot be answered")
    });
    old.post("/v1/vaults/other/entries", entries(json!({})))
        .problem(404, "unknown_vault");

    for command in ["add-member", "remove-member"] {
        relay
            .cli(&[command, VAULT, "ci"])
            .fails_with("revoke-token");
    }
    issue("desk").fails_with("Choose another name");
    Workstation::new("ci")
        .hive(&[
            "join",
            &relay.url,
            &relay.invite(VAULT, &[]),
            "--name",
            "ci",
        ])
        .fails_with("already enrolled");
    assert!(
        relay
            .cli(&["tokens"])
            .ok()
            .contains("posts to payments as @ci")
    );
    relay.cli(&["revoke", "ci"]).ok();
    until("its tokens have ended", || {
        new.post(path, entries(json!({}))).status == 401
    });
}
