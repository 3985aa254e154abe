//! Getting the connector from a relay, upgrading it and removing it.

mod from_relay;
mod plugin;
mod purge;
mod uninstall;

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    thread,
};

use hive_tests::Workstation;

/// Each file's bytes, and each folder with none.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        if path.is_dir() {
            found.extend(contents(&path));
        }
        found.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    found
}

/// Gives it service managers that agree to everything, and start nothing.
fn accept_services(workstation: &mut Workstation) {
    let folder = workstation.home.join("managers");
    fs::create_dir(&folder).unwrap();
    for manager in ["systemctl", "launchctl"] {
        std::os::unix::fs::symlink("/usr/bin/true", folder.join(manager)).unwrap();
    }
    workstation
        .env
        .push(("PATH".into(), format!("{}:/usr/bin:/bin", folder.display())));
}

/// A proxy in front of `address` that lets `change` at each whole answer, given the request's
/// first line. Returns its URL.
fn changing_proxy(address: &str, change: fn(&str, &mut Vec<u8>)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let address = address.to_owned();
    let carry = move |client: TcpStream| -> std::io::Result<()> {
        let mut request = BufReader::new(client.try_clone()?);
        let mut first_line = String::new();
        request.read_line(&mut first_line)?;
        let mut relay = TcpStream::connect(&address)?;
        write!(relay, "{first_line}connection: close\r\n")?;
        let mut to_relay = relay.try_clone()?;
        thread::spawn(move || std::io::copy(&mut request, &mut to_relay));
        let mut answer = Vec::new();
        std::io::copy(&mut relay, &mut answer)?;
        change(&first_line, &mut answer);
        (&client).write_all(&answer)?;
        client.shutdown(std::net::Shutdown::Both)
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let carry = carry.clone();
            thread::spawn(move || carry(client));
        }
    });
    url
}
