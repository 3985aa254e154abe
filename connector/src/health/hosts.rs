//! Tries what each agent host is set to run, with as little of the environment as a host may pass
//! on.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::findings::{Findings, Verdict};
use crate::{
    home::Home,
    hosts::{self, Host, settings::Target},
    platform::{
        checkout::Checkout,
        environment,
        files::RealPath,
        runner::{self, Ending, Limits},
        shell,
    },
    setup::{
        self, Change, Launch, Prompts,
        installed::{self, Installed, Part},
    },
};

const CHECK: &str = "hosts";
const LIMITS: Limits = Limits {
    time: Duration::from_secs(5),
    output_bytes: 1024 * 1024,
};

/// Checks the user's settings, and those of the checkout that holds `folder`.
pub async fn check(home: &Home, folder: &Path, findings: &mut Findings) -> Result<()> {
    let launch = Launch::new(home, None)?;
    let checkout = Checkout::containing(folder).map(|checkout| checkout.root);
    for host in hosts::ALL {
        let Ok(for_user) = setup::target(host, None) else {
            continue;
        };
        let project = checkout.as_deref().filter(|root| *root != for_user.home);
        let for_project = project
            .map(|root| setup::target(host, Some(root)))
            .transpose()?;
        for target in [for_user].into_iter().chain(for_project) {
            if let Some((verdict, message)) = check_target(host, &target, &launch).await {
                findings.add(CHECK, verdict, format!("{}: {message}", host.title));
            }
        }
    }
    Ok(())
}

/// `None` if Hive is not in these settings.
async fn check_target(
    host: &'static Host,
    target: &Target,
    launch: &Launch,
) -> Option<(Verdict, String)> {
    let fix = format!(
        "`hive setup {}{}`",
        host.name,
        if target.project.is_some() {
            " --project"
        } else {
            ""
        }
    );
    let found = match installed::find(host, target, launch) {
        Ok(found) if found.is_empty() => return None,
        // The checkout's server may be there for another host that reads the same file.
        Ok(found)
            if target.project.is_some()
                && !installed::has_hooks(&found)
                && shares_server(host, target) =>
        {
            return None;
        }
        Ok(found) => found,
        Err(error) => return Some((Verdict::Failed, format!("{error:#}"))),
    };
    for installed in &found {
        let file = installed.file.display();
        let Some(command) = trusted_command(installed, target, launch) else {
            let message = format!(
                "{file} runs `{}`, which a checkout may have brought, so it was not tried.",
                installed.command
            );
            return Some((Verdict::Warning, message));
        };
        if let Err(error) = try_command(installed, &command).await {
            let message = format!(
                "{file} runs `{command}`, which {error:#}. Run {fix}, or correct that command."
            );
            return Some((Verdict::Failed, message));
        }
        let is_other = |home: &&String| !launch.is_served(home, &installed.words);
        if let Some(home) = installed.home.as_ref().filter(is_other) {
            let message =
                format!("Its agents use the Hive home {home}, not this one. {fix} adds this one.");
            return Some((Verdict::Warning, message));
        }
    }
    Some(
        match setup::plan(host, target, launch, Change::Add(Prompts::Unchanged)) {
            Err(error) => (Verdict::Failed, format!("{error:#}")),
            Ok(plan) => match (plan.edits.first(), plan.steps.first()) {
                (Some(edit), _) => (
                    Verdict::Warning,
                    format!("{} is out of date. Run {fix}.", edit.path.display()),
                ),
                (None, Some(step)) => (Verdict::Warning, step.clone()),
                (None, None) if target.project.is_some() => (
                    Verdict::Ok,
                    "This checkout's hooks and MCP server run.".into(),
                ),
                (None, None) => (Verdict::Ok, "Its hooks and MCP server run.".into()),
            },
        },
    )
}

fn shares_server(host: &Host, target: &Target) -> bool {
    let paths = |host: &Host| {
        (host.settings)(target)
            .into_iter()
            .map(|file| file.path)
            .collect::<Vec<_>>()
    };
    hosts::ALL
        .iter()
        .any(|other| *other != host && paths(other).iter().any(|path| paths(host).contains(path)))
}

/// A checkout's settings may be anybody's, so only an installed Hive is run for them, and nothing
/// is expanded.
fn trusted_command(installed: &Installed, target: &Target, launch: &Launch) -> Option<String> {
    let Some(project) = &target.project else {
        return Some(installed.command.clone());
    };
    let [program, command, ..] = installed.words.as_slice() else {
        return None;
    };
    let is_outside = Path::new(program).is_absolute()
        && Path::new(program)
            .real_path()
            .ok()
            .is_none_or(|file| !file.starts_with(project));
    let is_installed = *program == launch.program
        || (launch.has_own_name(program)
            && (is_outside || !program.contains(std::path::is_separator)));
    (is_installed && ["mcp", "hook"].contains(&command.as_str())).then(|| installed.quoted_words())
}

/// Neither input makes a worker: no host has that event, and a ping comes before a client is met.
async fn try_command(installed: &Installed, command: &str) -> Result<()> {
    let input = match installed.part {
        Part::Hook => json!({"hook_event_name": "HiveDoctor", "cwd": "/"}),
        Part::Server => json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}),
    };
    let mut shell = shell::command(command);
    shell.current_dir("/").env_clear();
    shell.envs(environment::essential());
    shell.envs(std::env::var_os(environment::HOME).map(|home| (environment::HOME, home)));
    shell.envs(installed.home.iter().map(|home| ("HIVE_HOME", home)));
    let tried = runner::run(shell, format!("{input}\n").as_bytes(), LIMITS).await?;
    ensure!(tried.ending != Ending::TimedOut, "does not answer");
    let has_worked = match installed.part {
        Part::Hook => tried.succeeded() && tried.stderr.trim_ascii().is_empty(),
        Part::Server => serde_json::from_slice::<Value>(&tried.stdout)
            .is_ok_and(|answer| answer["result"].is_object()),
    };
    ensure!(has_worked, "fails ({})", tried.complaint());
    Ok(())
}
