//! Each test lists what a build offers as a set of facts, and requires today's to hold all of the
//! release's.

use std::{collections::BTreeSet, path::Path, process::Command};

use hive_tests::{McpClient, Relay, Run, Workstation};
use serde_json::Value;

use super::{Build, release_folder, team::Team};

#[derive(Default)]
struct Interface {
    /// A caller may rely on each, so none may go.
    offers: BTreeSet<String>,
    /// What a caller must supply to each thing that is offered, so none may be added.
    demands: BTreeSet<(String, String)>,
}

#[track_caller]
fn assert_kept(interface_of: impl Fn(Build) -> Interface, at_least: usize) {
    let released = interface_of(Build::Released);
    let today = interface_of(Build::Today);
    assert!(
        released.offers.len() >= at_least,
        "only {} facts were found",
        released.offers.len()
    );
    let gone: Vec<_> = released.offers.difference(&today.offers).collect();
    let demanded: Vec<_> = today
        .demands
        .difference(&released.demands)
        .filter(|(of, _)| released.offers.contains(of))
        .collect();
    assert!(
        gone.is_empty() && demanded.is_empty(),
        "gone: {gone:#?}\nnewly required: {demanded:#?}"
    );
}

impl Interface {
    fn read_help(&mut self, program: &Path, command: &[&str]) {
        let help = Command::new(program)
            .env_clear()
            .env("COLUMNS", "100000")
            .args(command)
            .arg("-h")
            .run()
            .ok();
        let name = format!(
            "{} {}",
            program.file_name().unwrap().display(),
            command.join(" ")
        );
        let mut section = "";
        let mut arguments = 0;
        for line in help.lines().filter(|line| !line.is_empty()) {
            let Some(item) = line.strip_prefix("  ") else {
                section = line;
                continue;
            };
            let term = item.trim().split("  ").next().unwrap();
            let subject = match section {
                "Examples:" | "Example:" => continue,
                "Arguments:" => {
                    arguments += 1;
                    self.demands.extend(
                        term.starts_with('<')
                            .then(|| (name.clone(), format!("argument {arguments}"))),
                    );
                    format!("{name} argument {arguments}")
                }
                _ if term.starts_with('-') => {
                    let flags = term.split([',', ' ']).filter(|word| word.starts_with('-'));
                    self.offers.extend(flags.map(|flag| {
                        format!("{name} {flag}, with a value: {}", term.contains('<'))
                    }));
                    format!("{name} {}", term.split(" <").next().unwrap())
                }
                _ if term == "help"
                    || !term.bytes().all(|it| it.is_ascii_lowercase() || it == b'-') =>
                {
                    continue;
                }
                _ => {
                    self.read_help(program, &[command, &[term]].concat());
                    continue;
                }
            };
            for label in ["[env: ", "[possible values: "] {
                let listed = item
                    .split_once(label)
                    .and_then(|(_, rest)| rest.split_once(']'))
                    .unwrap_or_default()
                    .0;
                self.offers.extend(
                    listed
                        .split_terminator(", ")
                        .map(|value| format!("{subject} {label}{value}]")),
                );
            }
            self.offers.insert(subject);
        }
        let usage = help
            .lines()
            .find(|line| line.starts_with("Usage: "))
            .unwrap();
        let required = usage
            .split(' ')
            .filter(|word| word.starts_with("--") && *word != "--");
        self.demands
            .extend(required.map(|flag| (name.clone(), flag.into())));
        self.offers.insert(name);
    }

    /// For OpenAPI and JSON Schema. Items of a list are known by their names or values, not by
    /// their order.
    fn read_schema(&mut self, place: &str, schema: &Value) {
        self.offers.insert(place.into());
        match schema {
            Value::Object(fields) => {
                for (key, value) in fields {
                    let is_prose = ["description", "summary", "version"].contains(&key.as_str())
                        && value.is_string();
                    match (key.as_str(), value) {
                        ("required", Value::Array(names)) => {
                            self.demands
                                .extend(names.iter().map(|name| (place.into(), name.to_string())));
                        }
                        _ if is_prose => {}
                        _ => self.read_schema(&format!("{place}/{key}"), value),
                    }
                }
            }
            Value::Array(items) => {
                for item in items {
                    let name = item["name"].as_str().unwrap_or_default();
                    self.demands
                        .extend((item["required"] == true).then(|| (place.into(), name.into())));
                    self.read_schema(&format!("{place}/[{name}]"), item);
                }
            }
            value => _ = self.offers.insert(format!("{place} = {value}")),
        }
    }

    /// Where a schema that extends another is offered, the other is offered too.
    fn read_extensions(&mut self, schemas: &Value) {
        for (name, schema) in schemas.as_object().unwrap() {
            let reference = format!("\"#/components/schemas/{name}\"");
            let parts = schema["allOf"].as_array().into_iter().flatten();
            for extended in parts.filter_map(|part| part.get("$ref")) {
                let places = self.offers.iter();
                let places = places.filter_map(|offer| offer.strip_suffix(&reference));
                let offers: Vec<_> = places.map(|place| format!("{place}{extended}")).collect();
                self.offers.extend(offers);
            }
        }
    }

    /// The fields of an answer, with their types.
    fn read_answer(&mut self, place: &str, answer: &Value) {
        match answer {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, it)| self.read_answer(&format!("{place}/{key}"), it)),
            Value::Array(items) => items
                .iter()
                .for_each(|item| self.read_answer(&format!("{place}/[]"), item)),
            // Whether an entry has its number yet is a race.
            Value::Null | Value::Number(_) => _ = self.offers.insert(place.into()),
            Value::Bool(_) => self
                .offers
                .extend([place.into(), format!("{place}: true or false")]),
            Value::String(_) => self.offers.extend([place.into(), format!("{place}: text")]),
        }
    }
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn every_command_flag_and_variable() {
    let interface_of = |build: Build| {
        let mut interface = Interface::default();
        ["hive", "hive-relay"]
            .iter()
            .for_each(|name| interface.read_help(&build.binary(name), &[]));
        interface
    };
    assert_kept(interface_of, 1_000);
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn every_field_that_commands_print() {
    let interface_of = |build: Build| {
        let mut team = Team::start(build, build, build);
        team.work();
        let mut interface = Interface::default();
        interface.read_answer("", &team.views());
        interface.read_answer("", &team.answers.clone().into());
        for command in [
            &["who"][..],
            &["doctor"],
            &["token"],
            &["dashboard"],
            &["flush"],
            &["link", "payments"],
            &["run", "allowed"],
            &["setup", "codex"],
            &["stop"],
            &["leave"],
        ] {
            interface.read_answer(&command.join(" "), &team.desk.json(command));
        }
        for command in [
            &["invite", "--vault=v"][..],
            &["invites"],
            &["token", "--admin"],
            &["tokens"],
            &["dashboard"],
            &["revoke", "laptop"],
        ] {
            interface.read_answer(
                &format!("relay {}", command[0]),
                &team
                    .relay
                    .command()
                    .arg("--json")
                    .args(command)
                    .run()
                    .json(),
            );
        }
        interface
    };
    assert_kept(interface_of, 500);
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn every_route_and_its_fields() {
    let interface_of = |build: Build| {
        let relay = Relay::builder().binary(build.binary("hive-relay")).start();
        let mut interface = Interface::default();
        let document = relay.anonymous().get("/openapi.json").ok();
        interface.read_schema("", &document);
        interface.read_extensions(&document["components"]["schemas"]);
        interface
    };
    assert_kept(interface_of, 2_000);
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn every_mcp_tool_and_argument() {
    let interface_of = |build: Build| {
        let mut server = McpClient::start(
            Workstation::new("desk")
                .program(build.binary("hive"))
                .current_dir("/")
                .arg("mcp"),
        );
        let mut interface = Interface::default();
        interface.read_schema("", &server.request("tools/list", serde_json::json!({})));
        interface
    };
    assert_kept(interface_of, 100);
}

#[test]
#[ignore = "needs a release: .ci/compat builds it and runs this"]
fn every_public_rust_item() {
    let interface_of = |build: Build| {
        let folder = match build {
            Build::Released => release_folder(),
            Build::Today => release_folder().with_file_name("today"),
        };
        let mut interface = Interface::default();
        for name in ["hive_protocol", "hive_relay", "hive_connector"] {
            let items = public_api::Builder::from_rustdoc_json(folder.join(format!("{name}.json")));
            for item in items
                .omit_blanket_impls(true)
                .build()
                .unwrap()
                .items()
                .map(ToString::to_string)
            {
                // A new field breaks a struct's literals, and a new variant breaks a match.
                let member = item
                    .strip_prefix("pub hive_")
                    .and_then(|rest| rest.split([' ', '(']).next()?.rsplit_once("::"));
                if let Some((owner, member)) = member {
                    interface.offers.insert(owner.into());
                    interface.demands.insert((owner.into(), member.into()));
                }
                interface.offers.insert(item);
            }
        }
        interface
    };
    assert_kept(interface_of, 2_000);
}
