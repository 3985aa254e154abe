//! `hive --help`, with the commands in groups. Clap itself has one list.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    (
        "Set up",
        &[
            "join",
            "setup",
            "link",
            "unlink",
            "invite",
            "vault",
            "service",
            "leave",
            "uninstall",
        ],
    ),
    (
        "Talk",
        &["send", "inbox", "ask", "reply", "log", "show", "redact"],
    ),
    (
        "Work together",
        &["who", "overlap", "lease", "task", "handoff", "note", "run"],
    ),
    (
        "Keep watch",
        &["dashboard", "friction", "notify", "status", "doctor"],
    ),
    ("The connector", &["connect", "flush", "stop"]),
    (
        "For other programs",
        &["mcp", "hook", "token", "completions"],
    ),
];

const EXAMPLES: &str = "\
Examples:
  hive join https://relay.example:7878 CODE      Enrol, and link the checkout that you are in
  hive send --to @desk/reviewer 'PR 12 is ready' Send to one role on one machine
  hive inbox --wait 30s                          Read what has come for you
  hive ask '@*/human' 'Drop the old table?'      Ask a person, and wait for the answer
  hive task next --role coder                    Take the next task from the queue
  hive overlap                                   See whose edits will conflict with yours
  hive lease acquire src/billing                 Keep other machines out of a folder
  hive friction --since 7d                       See where agents got in each other's way";

pub fn grouped(command: Command) -> Command {
    let header = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        _ = write!(template, "\n{header}{title}:{header:#}\n");
        for listed in names
            .iter()
            .filter_map(|name| command.find_subcommand(name))
        {
            let about = listed
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            _ = writeln!(
                template,
                "  {literal}{:<11}{literal:#}  {about}",
                listed.get_name()
            );
        }
    }
    _ = write!(
        template,
        "\n{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template).after_help(EXAMPLES)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let command = crate::cli::Cli::command();
        let mut all = Vec::from_iter(command.get_subcommands().map(|it| it.get_name()));
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
