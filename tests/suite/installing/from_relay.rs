use std::{fs, path::PathBuf};

use hive_tests::{Ran, Relay, Run, VAULT, Workstation, binary, texts, write_file};

use super::{accept_services, changing_proxy, contents};

fn line(relay: &Relay, url: &str) -> String {
    let invite = ["invite", "--vault", VAULT, "--public-url", url, "--install"];
    relay.cli(&invite).ok().trim().into()
}

fn paste(workstation: &Workstation, line: &str) -> Ran {
    workstation.program("sh").args(["-c", line]).run()
}

fn installed(workstation: &Workstation) -> PathBuf {
    workstation.home.join(".local/bin/hive")
}

#[track_caller]
fn assert_installs_nothing(workstation: &Workstation, line: &str, cause: &str) {
    let before = contents(&workstation.home);
    paste(workstation, line).fails_with(cause);
    let files = |all: std::collections::BTreeMap<PathBuf, _>| {
        Vec::from_iter(all.into_iter().filter(|(path, _)| !path.is_dir()))
    };
    assert!(
        files(contents(&workstation.home)) == files(before),
        "{cause}"
    );
}

/// It is copied by another process, since a file that this one has
/// written can be busy while other tests fork.
fn add_script(workstation: &Workstation, path: &str, script: &str) {
    write_file(&workstation.home, "draft", format!("#!/bin/sh\n{script}\n"));
    let install = format!("cd && mkdir -p $(dirname {path}) && install -m 755 draft {path}");
    paste(workstation, &install).ok();
}

fn pretend_to_be(workstation: &mut Workstation, system: &str) {
    add_script(workstation, "fakes/uname", &format!("echo {system}"));
    let path = format!("{}/fakes:/usr/bin:/bin", workstation.home.display());
    workstation.env.push(("PATH".into(), path));
}

#[test]
fn one_line_installs_the_relays_connector_and_joins_and_purging_undoes_it() {
    let relay = Relay::builder().args(&["--tls-self-signed"]).start();
    let desk = relay.machine("desk");
    let mut laptop = Workstation::new("laptop");
    let said = paste(&laptop, &format!("{} --name lap", line(&relay, &relay.url))).ok();
    for expected in ["Joined payments as lap", "hive setup", "export PATH="] {
        assert!(said.contains(expected), "{said}");
    }
    assert!(fs::read(installed(&laptop)).unwrap() == fs::read(binary("hive")).unwrap());
    laptop.binary = installed(&laptop);
    laptop.hive(&["send", "hello"]).ok();
    laptop.settle();
    assert_eq!(texts(&desk.log(), "body"), ["hello"]);

    laptop.hive(&["uninstall", "--purge"]).ok();
    laptop.binary = binary("hive");
    assert!(contents(&laptop.home.join(".local/bin")).is_empty());
}

#[test]
fn an_invite_still_prints_the_join_line_alone_and_offers_the_others_beside_it() {
    let relay = Relay::start();
    let ran = relay.cli(&["invite", "--vault", VAULT]);
    assert!(ran.stdout.starts_with("hive join ") && ran.stdout.lines().count() == 1);
    assert!(ran.stderr.contains("/install.sh") && ran.stderr.contains("/install.ps1"));
    let made = relay
        .admin()
        .post("/v1/admin/invites", serde_json::json!({"vault": VAULT}))
        .ok();
    assert!(
        made["install"]["sh"]
            .as_str()
            .unwrap()
            .ends_with(made["code"].as_str().unwrap())
    );

    let unencrypted = [
        "invite",
        "--vault",
        VAULT,
        "--public-url",
        "http://relay.example",
    ];
    assert!(!relay.cli(&unencrypted).stderr.contains("curl"));
    relay
        .cli(&[&unencrypted[..], &["--install"]].concat())
        .fails_with("--tls-self-signed");
}

#[test]
fn a_relay_with_another_key_than_the_invites_installs_nothing() {
    let [relay, impostor] = [(); 2].map(|()| Relay::builder().args(&["--tls-self-signed"]).start());
    let line = line(&relay, &impostor.url);
    assert_installs_nothing(&Workstation::new("laptop"), &line, "pinned");
}

#[test]
fn a_download_that_is_cut_short_or_changed_installs_nothing() {
    let relay = Relay::start();
    let laptop = Workstation::new("laptop");
    let through = |change| line(&relay, &changing_proxy(relay.address(), change));
    let cut_script = through(|_, answer| answer.truncate(answer.len() - 100));
    assert_installs_nothing(&laptop, &cut_script, "curl: (18)");
    let cut_program = through(|_, answer| answer.truncate(100_000));
    assert_installs_nothing(&laptop, &cut_program, "cut short");
    let changed = through(|_, answer| {
        answer
            .iter_mut()
            .skip(100_000)
            .take(1)
            .for_each(|it| *it ^= 1)
    });
    assert_installs_nothing(&laptop, &changed, "does not match");
}

#[test]
fn another_platform_is_told_to_build_it_until_the_operator_adds_its_archive() {
    let relay = Relay::start();
    let mut mac = Workstation::new("mac");
    let (system, target) = if cfg!(all(target_os = "macos", target_arch = "aarch64")) {
        ("Linux x86_64", "x86_64-unknown-linux-gnu")
    } else {
        ("Darwin arm64", "aarch64-apple-darwin")
    };
    pretend_to_be(&mut mac, system);
    let line = line(&relay, &relay.url);
    assert_installs_nothing(&mac, &line, "cargo install --locked");

    let folder = format!("hive-connector-{target}");
    let archive = format!("connectors/{folder}.tar.gz");
    let pack = |script: &str| {
        add_script(&mac, &format!("{folder}/hive"), script);
        let archive = relay.data_dir.join(&archive);
        paste(
            &mac,
            &format!("cd && tar -czf {} {folder}", archive.display()),
        )
        .ok();
    };
    write_file(&relay.data_dir, &archive, "half an archive");
    assert_installs_nothing(&mac, &line, "archive is damaged");
    pack("exit 126");
    assert_installs_nothing(&mac, &line, "does not run on this system");
    pack(&format!("exec {} \"$@\"", binary("hive").display()));
    assert!(paste(&mac, &line).ok().contains("Joined payments"));
}

#[test]
fn another_program_of_the_same_name_is_not_replaced() {
    let relay = Relay::start();
    let laptop = Workstation::new("laptop");
    add_script(&laptop, ".local/bin/hive", "echo Hive 4.0.1");
    assert_installs_nothing(&laptop, &line(&relay, &relay.url), "HIVE_INSTALL_DIR");
}

#[test]
fn a_newer_hive_and_a_package_managers_link_are_kept_and_used_to_join() {
    let relay = Relay::start();
    let [newer, linked] = ["newer", "linked"].map(Workstation::new);
    let script = format!(
        r#"[ "$1" != --version ] || exec echo hive 0.10.0; exec {} "$@""#,
        binary("hive").display()
    );
    add_script(&newer, ".local/bin/hive", &script);
    fs::create_dir_all(linked.home.join(".local/bin")).unwrap();
    std::os::unix::fs::symlink(binary("hive"), installed(&linked)).unwrap();
    for (laptop, name) in [(&newer, "newer"), (&linked, "linked")] {
        let said = paste(
            laptop,
            &format!("{} --name {name}", line(&relay, &relay.url)),
        )
        .ok();
        assert!(
            said.contains("Kept hive") && said.contains("Joined"),
            "{said}"
        );
        assert_eq!(contents(&laptop.home.join(".local/bin")).len(), 1);
    }
    assert!(
        fs::read_to_string(installed(&newer))
            .unwrap()
            .contains(&script)
    );
    assert!(installed(&linked).is_symlink());
}

#[test]
fn gits_bash_on_windows_is_sent_to_powershell() {
    let relay = Relay::start();
    let mut pc = Workstation::new("pc");
    pretend_to_be(&mut pc, "MINGW64_NT-10.0-26100 x86_64");
    assert_installs_nothing(&pc, &line(&relay, &relay.url), "PowerShell");
}

#[test]
fn purging_one_home_leaves_the_program_that_another_uses() {
    let relay = Relay::start();
    let mut laptop = Workstation::new("laptop");
    laptop.state = hive_tests::scratch().keep();
    paste(&laptop, &line(&relay, &relay.url)).ok();
    laptop.binary = installed(&laptop);
    laptop.hive(&["setup", "codex"]).ok();
    let said = laptop
        .command()
        .env("HIVE_HOME", laptop.home.join("other"))
        .args(["uninstall", "--purge"])
        .run()
        .ok();
    assert!(
        said.contains("Another Hive home") && laptop.binary.exists(),
        "{said}"
    );
    laptop.hive(&["uninstall", "--purge"]).ok();
    assert!(!laptop.binary.exists());
    laptop.binary = binary("hive");
}

#[test]
fn status_names_a_newer_relay_and_its_line_upgrades_the_connector() {
    let relay = Relay::start();
    let url = changing_proxy(relay.address(), |request, answer| {
        if request.contains("/healthz") {
            let text = String::from_utf8_lossy(answer);
            *answer = text.replace(r#""version":"0"#, r#""version":"9"#).into();
        }
    });
    let current = Workstation::joined(&relay, "desk");
    let built = Workstation::joined_via(&relay, &url, "built");
    let problem = built.wait_for_problem("newer than this connector");
    assert!(problem.ends_with("in the way that you installed it."));

    let mut laptop = Workstation::new("laptop");
    accept_services(&mut laptop);
    let install = line(&relay, &url);
    paste(&laptop, &format!("HIVE_INSTALL_DIR=~/'my tools' {install}")).ok();
    laptop.binary = laptop.home.join("my tools/hive");
    let upgrade = || {
        let problem = laptop.wait_for_problem("newer than this connector");
        problem.split_once("from the relay: ").unwrap().1.to_owned()
    };
    let (upgrade_line, before) = (upgrade(), laptop.connector_pid());
    assert!(paste(&laptop, &upgrade_line).ok().contains("my tools."));
    assert!(!installed(&laptop).exists());
    assert_ne!(
        laptop.connector_pid(),
        before,
        "the old connector has made way"
    );

    laptop.hive(&["service", "install"]).ok();
    laptop.wait_for_problem("service install");
    assert!(paste(&laptop, &upgrade()).ok().contains("service"));
    current.settle();
    assert_eq!(current.problems(), Vec::<String>::new());
}
