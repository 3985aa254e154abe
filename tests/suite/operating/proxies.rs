use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::Command,
    thread,
};

use hive_tests::{Daemon, Relay, VAULT, Workstation, scratch, texts, until};
use serde_json::json;
use tempfile::TempDir;

use super::{assert_entries_cross, authority::Authority, events, wait_for_open_reads};

struct Server {
    process: Daemon,
    _folder: TempDir,
}

/// For programs that cannot be told to pick a port. No other test uses its host.
pub(super) fn free_address() -> String {
    let [a, b] = [(); 2].map(|()| rand::random_range(1..255));
    TcpListener::bind(format!("127.255.{a}.{b}:0"))
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string()
}

fn start(command: &mut Command, address: &str, configuration: &str) -> Server {
    let folder = scratch();
    let file = folder.path().join("server.conf");
    fs::write(
        &file,
        configuration.replace("FOLDER", folder.path().to_str().unwrap()),
    )
    .unwrap();
    let mut process = Daemon::spawn(
        command.arg("-c").arg(file),
        folder.path().join("server.log"),
    );
    until("the proxy listens", || {
        assert!(process.is_running(), "the proxy did not start");
        TcpStream::connect(address).is_ok()
    });
    Server {
        process,
        _folder: folder,
    }
}

/// Serves the `location` block that the manual gives.
fn nginx(
    address: &str,
    relay: &Relay,
    Authority {
        certificate_file,
        key_file,
        ..
    }: &Authority,
) -> Server {
    let manual = include_str!("../../../docs/self-hosting.md");
    let location = manual
        .split("```nginx")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let location = location.replace("127.0.0.1:7878", relay.address());
    let temporary: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path FOLDER;"))
        .concat();
    let configuration = format!(
        "daemon off; master_process off; pid FOLDER/pid; error_log stderr; events {{}}
         http {{
             access_log off; {temporary}
             server {{ listen {address} ssl; ssl_certificate {certificate_file}; \
             ssl_certificate_key {key_file}; {location} }}
         }}"
    );
    start(
        Command::new("nginx").args(["-e", "stderr"]),
        address,
        &configuration,
    )
}

#[test]
#[ignore = "needs nginx: .ci/proxies runs this"]
fn everything_works_behind_nginx_under_a_path_prefix() {
    let address = free_address();
    let authority = Authority::new();
    authority.issue(&address);
    let url = format!("https://{address}/hive");
    let relay = Relay::builder()
        .args(&["--behind-proxy", "--public-url", &url])
        .start();
    let _nginx = nginx(&address, &relay, &authority);
    let desk = relay.machine("desk").via(&url);

    let mut stream = events(&desk);
    let polled = thread::scope(|scope| {
        let poll = scope.spawn(|| desk.read("after=0&wait=30").ok());
        wait_for_open_reads(&relay.admin(), 2);
        desk.say("awaited");
        poll.join().unwrap()
    });
    assert_eq!(texts(&polled["entries"], "body"), ["awaited"]);
    assert!(stream.any(|line| line.starts_with("data:") && line.contains("awaited")));

    // More than nginx accepts by default.
    let large =
        (0..80).map(|n| json!({"key": format!("k{n}"), "worker": "w", "body": "x".repeat(16_000)}));
    assert_eq!(
        texts(&desk.append(large.collect()), "status"),
        ["stored"; 80]
    );

    let laptop = Workstation::new("laptop");
    let line = relay.cli(&["invite", "--vault", VAULT]).ok();
    let mut pasted: Vec<_> = line.split_whitespace().skip(1).collect();
    assert_eq!(pasted[1], url);
    pasted.extend(["--ca-file", &authority.ca_file]);
    laptop.hive(&pasted).ok();
    assert_entries_cross(&laptop, &desk, "proxied");
}

#[test]
#[ignore = "needs tinyproxy: .ci/proxies runs this"]
fn the_connector_reaches_the_relay_only_through_https_proxy() {
    let relay = Relay::builder().args(&["--tls-self-signed"]).start();
    let address = free_address();
    let (host, port) = address.split_once(':').unwrap();
    let tinyproxy = || {
        start(
            Command::new("tinyproxy").arg("-d"),
            &address,
            &format!("Listen {host}\nPort {port}\n"),
        )
    };
    let proxy = tinyproxy();
    let desk = relay.machine("desk");
    let mut laptop = Workstation::new("laptop");
    laptop
        .env
        .push(("HTTPS_PROXY".into(), format!("http://{address}")));
    laptop
        .hive(&["join", &relay.url, &relay.invite(VAULT, &[])])
        .ok();
    assert_entries_cross(&laptop, &desk, "tunnelled");
    assert!(
        proxy
            .process
            .log()
            .contains(&format!("CONNECT {}", relay.address()))
    );

    drop(proxy);
    laptop.hive(&["send", "waits for the proxy"]).ok();
    laptop
        .hive(&["flush", "--timeout", "1s"])
        .fails_with("still to be sent");
    let _proxy = tinyproxy();
    laptop.settle();
    assert_eq!(
        texts(&desk.log(), "body").last().unwrap(),
        "waits for the proxy"
    );
}

#[test]
#[ignore = "needs microsocks: .ci/proxies runs this"]
fn the_connector_reaches_the_relay_only_through_a_socks_proxy() {
    let relay = Relay::builder().args(&["--tls-self-signed"]).start();
    let address = free_address();
    let (host, port) = address.split_once(':').unwrap();
    let mut laptop = Workstation::new("laptop");
    laptop
        .env
        .push(("ALL_PROXY".into(), format!("socks5://dev:secret@{address}")));
    let join = ["join", &relay.url, &relay.invite(VAULT, &[])];
    laptop.hive(&join).fails_with("Cannot reach the relay");

    let mut microsocks = Command::new("microsocks");
    microsocks.args(["-i", host, "-p", port, "-u", "dev", "-P", "secret"]);
    let _proxy = Daemon::spawn(&mut microsocks, laptop.home.join("socks.log"));
    until("the proxy listens", || TcpStream::connect(&address).is_ok());
    laptop.hive(&join).ok();
    assert_entries_cross(&laptop, &relay.machine("desk"), "through SOCKS");
}
