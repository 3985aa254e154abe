//! Handoffs that carry a worktree's changes.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use hive_tests::{
    McpClient, Project, Relay, Workstation, commit_all, git, replace_line, texts, until, write_file,
};
use serde_json::json;

use super::tasks::{add, find, take};

fn team(relay: &Relay) -> (Project, Workstation, Workstation) {
    let project = Project::with_files([
        "a.rs",
        "b.rs",
        "gone.rs",
        "moved.rs",
        "cached.env",
        "tool.sh",
        "dir/x",
        "file",
    ]);
    let [laptop, desk] = ["laptop", "desk"].map(|name| project.workstation(relay, name));
    (project, laptop, desk)
}

const OFFER: [&str; 8] = [
    "handoff",
    "offer",
    "--as",
    "ann",
    "--to",
    "@desk",
    "--with-changes",
    "half done",
];

/// Each file's content or a link's target, and whether it is executable.
fn files(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, bool)> {
    let mut found = BTreeMap::new();
    for item in fs::read_dir(folder)
        .unwrap()
        .flatten()
        .filter(|it| it.file_name() != ".git")
    {
        let (name, kind) = (PathBuf::from(item.file_name()), item.metadata().unwrap());
        if kind.is_dir() {
            found.extend(
                files(&item.path())
                    .into_iter()
                    .map(|(path, file)| (name.join(path), file)),
            );
        } else {
            let target =
                fs::read_link(item.path()).map(|it| it.into_os_string().into_encoded_bytes());
            let content = target.or_else(|_| fs::read(item.path())).unwrap();
            found.insert(name, (content, kind.permissions().mode() & 0o100 != 0));
        }
    }
    found
}

fn git_state(folder: &Path) -> [String; 3] {
    [
        &["rev-parse", "HEAD"][..],
        &["ls-files", "--stage"],
        &["status", "--porcelain", "--untracked-files=all"],
    ]
    .map(|arguments| git(folder, arguments))
}

#[test]
fn every_kind_of_change_arrives_byte_for_byte_and_neither_checkout_is_touched() {
    let relay = Relay::start();
    let (_project, laptop, desk) = team(&relay);
    let from = &laptop.checkout;
    write_file(from, "pushed.rs", "the receiver has to fetch this\n");
    commit_all(from);
    git(from, &["push", "--quiet"]);
    write_file(from, ".gitattributes", "*.txt text\n");
    write_file(from, ".gitignore", "target/\n*.env\n");
    write_file(from, "committed.txt", "one\r\ntwo\r\n");
    commit_all(from);
    replace_line(from, "a.rs", 1, "staged");
    git(from, &["add", "a.rs"]);
    replace_line(from, "a.rs", 2, "not staged");
    git(from, &["mv", "moved.rs", "renamed.rs"]);
    git(from, &["rm", "--quiet", "--cached", "cached.env"]);
    fs::remove_file(from.join("gone.rs")).unwrap();
    fs::set_permissions(from.join("tool.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    fs::remove_dir_all(from.join("dir")).unwrap();
    symlink("/etc", from.join("dir")).unwrap();
    fs::remove_file(from.join("file")).unwrap();
    write_file(from, "file/now a \"folder\"\n größe", [0, 255, 13, 10]);
    write_file(from, "mixed.txt", "one\r\ntwo\nthree");
    write_file(from, "empty", "");
    if cfg!(target_os = "linux") {
        fs::write(from.join(OsStr::from_bytes(b"latin-\xe9")), "x").unwrap();
    }
    write_file(from, "target/build.o", "ignored");
    replace_line(&desk.checkout, "b.rs", 1, "the receiver's own work");
    let snapshot = |machine: &Workstation| (files(&machine.checkout), git_state(&machine.checkout));
    let before = [&laptop, &desk].map(snapshot);

    let keyed = [&OFFER[..], &["--key", "k"]].concat();
    let id = laptop.id(&keyed);
    assert_eq!(laptop.id(&keyed), id);
    let to = desk.home.join("work");
    let accept = ["handoff", "accept", &id, "--worktree", to.to_str().unwrap()];
    assert_eq!(desk.json(&accept)["worktree"], json!(to));

    let mut expected = files(from);
    expected.retain(|path, _| !path.starts_with("target") && !path.ends_with("cached.env"));
    assert_eq!(files(&to), expected);
    assert_eq!(git_state(&to), git_state(from));
    assert_eq!([&laptop, &desk].map(snapshot), before);

    write_file(&to, "a.rs", "later work");
    desk.json(&accept);
    assert_eq!(fs::read_to_string(to.join("a.rs")).unwrap(), "later work");
}

#[test]
fn an_offer_without_its_changes_says_what_stays_behind() {
    let relay = Relay::start();
    let (_project, laptop, desk) = team(&relay);
    let offer = || laptop.hive(&["--json", "handoff", "offer", "--to", "@desk", "work"]);
    let clean = offer();
    assert_eq!(clean.stderr, "");
    let clean = clean.json()["id"].take();
    desk.hive(&[
        "handoff",
        "accept",
        clean.as_str().unwrap(),
        "--worktree",
        "../clean",
    ])
    .ok();
    assert_eq!(
        files(&desk.checkout.join("../clean")),
        files(&laptop.checkout)
    );

    replace_line(&laptop.checkout, "a.rs", 1, "committed");
    commit_all(&laptop.checkout);
    write_file(&laptop.checkout, "new.rs", "untracked");
    let dirty = offer();
    let stays = "machine: 1 unpushed commit and 1 uncommitted file";
    assert!(
        dirty.stderr.contains(stays) && dirty.stderr.contains("--with-changes"),
        "{dirty:?}"
    );
    desk.settle();
    assert!(desk.hive(&["inbox"]).ok().contains(stays));
    let dirty = dirty.json()["id"].take();
    desk.hive(&[
        "handoff",
        "accept",
        dirty.as_str().unwrap(),
        "--worktree",
        "../dirty",
    ])
    .fails_with("have the sender push it");
    assert_eq!(
        desk.json(&["handoff", "list"])["handoffs"][0]["state"],
        "offered"
    );
}

#[test]
fn changes_that_cannot_travel_are_refused_before_anything_is_offered_or_accepted() {
    let relay = Relay::builder().args(&["--file-quota", "1MiB"]).start();
    let (_project, laptop, desk) = team(&relay);
    let from = &laptop.checkout;
    write_file(from, "notes", format!("token: ghp_{}", "a1".repeat(18)));
    laptop
        .hive(&OFFER)
        .fails_with("notes holds what looks like a GitHub token");
    commit_all(from);
    git(from, &["rm", "--quiet", "notes"]);
    commit_all(from);
    laptop.hive(&OFFER).fails_with("every unpushed commit");
    git(from, &["reset", "--quiet", "--hard", "origin/main"]);

    fs::File::create(from.join("dump"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    laptop.hive(&OFFER).fails_with("the largest is dump");
    let mut noise = vec![0; 2 << 20];
    rand::fill(&mut noise[..]);
    write_file(from, "dump", noise);
    assert_eq!(laptop.json(&["handoff", "list"])["handoffs"], json!([]));
    laptop.hive(&OFFER).fails_with("--file-quota");
    assert_eq!(
        laptop.json(&["handoff", "list"])["handoffs"][0]["task_state"],
        "cancelled"
    );

    write_file(from, "dump", "small");
    let id = laptop.id(&OFFER);
    desk.hive(&["handoff", "accept", &id, "--worktree", "."])
        .fails_with("is not empty");
    assert_eq!(
        desk.json(&["handoff", "list"])["handoffs"][0]["state"],
        "offered"
    );
}

#[test]
fn a_task_goes_with_the_changes_to_a_partial_clone_and_is_done_there() {
    let relay = Relay::start();
    let (project, laptop, _desk) = team(&relay);
    git(
        &project.origin,
        &["config", "uploadpack.allowFilter", "true"],
    );
    let origin = PathBuf::from(format!("file://{}", project.origin.display()));
    let cloud = Workstation::cloning("cloud", &origin, &["--filter=blob:none", "--no-checkout"])
        .join(&relay, &relay.url);
    let task = add(&laptop, "refunds", &["--paths", "a.rs"]);
    let dependant = add(&laptop, "docs", &["--after", &task]);
    take(&laptop, "ann", &[]);
    replace_line(&laptop.checkout, "a.rs", 1, "half");
    laptop.id(&OFFER.map(|word| if word == "@desk" { "@cloud" } else { word }));
    assert_eq!(find(&laptop, &task)["state"], "handed_off");

    let taken = take(&cloud, "bob", &[]);
    assert_eq!(
        files(Path::new(taken["worktree"].as_str().unwrap())),
        files(&laptop.checkout)
    );
    assert_eq!(
        texts(&cloud.json(&["lease", "list"])["leases"], "worker"),
        ["bob"]
    );
    cloud.hive(&["task", "done", "--as", "bob", &task]).ok();
    assert_eq!(find(&laptop, &task)["worker"], "@cloud/bob");
    assert_eq!(find(&laptop, &dependant)["state"], "open");
}

#[test]
fn what_git_keeps_to_this_machine_stays_and_nested_repositories_are_named() {
    let relay = Relay::start();
    let (_project, laptop, desk) = team(&relay);
    let from = &laptop.checkout;
    git(from, &["config", "filter.crypt.clean", "tr a-z n-za-m"]);
    write_file(from, ".gitattributes", "secret filter=crypt\n");
    write_file(from, "secret", "plain");
    write_file(from, "settings", "shared");
    git(from, &["init", "--quiet", "vendor"]);
    commit_all(&from.join("vendor"));
    commit_all(from);
    git(from, &["update-index", "--skip-worktree", "settings"]);
    write_file(from, "settings", "only here");

    let offered = laptop.json(&OFFER);
    assert_eq!(offered["left_behind"]["repositories"], 1);
    let accepted = desk.json(&["handoff", "accept", offered["id"].as_str().unwrap()]);
    let to = Path::new(accepted["worktree"].as_str().unwrap());
    assert_eq!(
        ["secret", "settings"].map(|it| fs::read_to_string(to.join(it)).unwrap()),
        ["cynva", "shared"]
    );
}

#[test]
fn an_agent_hands_on_the_worktree_that_it_was_handed_and_the_radar_lets_it_work_there() {
    let relay = Relay::start();
    let (_project, laptop, desk) = team(&relay);
    add(&laptop, "the whole specification", &[]);
    take(&laptop, "ann", &[]);
    replace_line(&laptop.checkout, "a.rs", 1, "first");
    until("the change is shared", || {
        desk.overlap(&["a.rs"]).to_string().contains("@laptop")
    });
    laptop.id(&OFFER);
    until("it is off the radar", || {
        !desk.overlap(&["a.rs"]).to_string().contains("@laptop")
    });
    assert_eq!(laptop.overlap(&[])["overlaps"], json!([]));

    let mut bob = McpClient::start(desk.command().args(["mcp", "--as", "bob"]));
    let shown = bob.call("task", json!({"action": "next"})).unwrap();
    assert!(
        shown.contains("half done") && shown.contains("the whole specification"),
        "{shown}"
    );
    let worktree = Path::new(
        shown
            .split_once("The work is in ")
            .unwrap()
            .1
            .split_once(". ")
            .unwrap()
            .0,
    );
    assert!(worktree.starts_with(&desk.checkout));
    assert_eq!(git(&desk.checkout, &["status", "--porcelain"]), "");
    write_file(worktree, "a.rs", "second");
    let offer =
        json!({"action": "offer", "to": "@laptop/cat", "text": "more", "with_changes": true});
    bob.call("handoff", offer).unwrap();
    let back = take(&laptop, "cat", &[]);
    assert_eq!(
        files(Path::new(back["worktree"].as_str().unwrap())),
        files(worktree)
    );

    replace_line(&laptop.checkout, "b.rs", 1, "new work");
    until("it is back on the radar", || {
        desk.overlap(&["b.rs"]).to_string().contains("@laptop")
    });
}

#[test]
fn a_handoff_whose_commits_cannot_be_fetched_does_not_block_the_queue() {
    let relay = Relay::start();
    let (_project, laptop, desk) = team(&relay);
    commit_all(&laptop.checkout);
    git(
        &laptop.checkout,
        &["update-ref", "refs/remotes/origin/deleted", "HEAD"],
    );
    let handoff = laptop.id(&OFFER);
    add(&laptop, "other work", &[]);
    let shown = desk.hive(&["task", "next"]).ok();
    assert!(
        shown.contains("other work") && shown.contains(&format!("work of handoff {handoff}")),
        "{shown}"
    );
}
