//! `hive setup`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::{Args, builder::PossibleValuesParser};
use hive_protocol::names::Role;
use serde::Serialize;

use super::context::{Context, Exit, warn};
use crate::{
    home::config::{self, Config},
    hosts::{self, Host},
    platform::checkout::Checkout,
    setup::{
        self, Change, Launch, Plan, Prompts, git_hook,
        record::{Place, Record},
    },
};

const GIT: &str = "git";
const EXAMPLES: &str = "\
Examples:
  hive setup                        Set up each host that is on this machine
  hive setup codex --role reviewer  Let others write to its agents as @MACHINE/reviewer
  hive setup claude-code --dry-run  Show what would change
  hive setup git                    Warn at a commit of files that another worker has leased
  hive setup --undo";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// [default: each agent host that is on this machine]
    #[arg(
        value_parser = PossibleValuesParser::new(hosts::ALL.iter().map(|host| host.name).chain([GIT])),
    )]
    host: Option<String>,
    /// The role that the host's agents start with; '' takes it out
    #[arg(long, value_parser = role_or_none, conflicts_with = "undo")]
    role: Option<String>,
    /// Let the host go on asking before each use of Hive's tools
    #[arg(long, conflicts_with = "undo")]
    keep_prompts: bool,
    /// Show the change without making it
    #[arg(long)]
    dry_run: bool,
    /// Take Hive out again
    #[arg(long)]
    undo: bool,
    /// Edit this checkout's configuration instead of the user's
    #[arg(long)]
    project: bool,
}

fn role_or_none(text: &str) -> Result<String> {
    Ok(if text.is_empty() {
        String::new()
    } else {
        text.parse::<Role>()?.to_string()
    })
}

impl Options {
    fn change(&self) -> Change {
        match (self.undo, self.keep_prompts) {
            (true, _) => Change::Remove,
            (false, true) => Change::Add(Prompts::Keep),
            (false, false) => Change::Add(Prompts::Skip),
        }
    }

    fn record(&self, context: &Context, plan: &Plan, note: impl FnOnce(&mut Record)) -> Result<()> {
        if self.undo || self.dry_run {
            return Ok(());
        }
        Record::add(
            &context.home,
            plan.edits.iter().map(|edit| &*edit.path),
            note,
        )
    }
}

#[derive(Default, Serialize)]
struct Report {
    applied: bool,
    hosts: Vec<&'static str>,
    files: Vec<ChangedFile>,
    steps: Vec<String>,
    errors: Vec<String>,
    #[serde(skip)]
    lines: Vec<String>,
}

#[derive(Serialize)]
struct ChangedFile {
    path: PathBuf,
    difference: String,
}

pub async fn run(context: &Context, options: Options) -> Result<()> {
    let launch = Launch::new(&context.home, options.role.clone())?;
    let mut report = Report {
        applied: !options.dry_run,
        ..Report::default()
    };
    if options.host.as_deref() == Some(GIT) {
        let file = git_hook::file(&context.folder()).await?;
        let plan = git_hook::plan(&file, (!options.undo).then_some(&launch))?;
        options.record(context, &plan, |record| _ = record.git_hooks.insert(file))?;
        report.carry_out(plan)?;
    } else {
        set_up_hosts(context, &options, &launch, &mut report)?;
    }
    if context.json || !report.lines.is_empty() {
        context.show(&report, report.lines.join("\n"))?;
    }
    report
        .errors
        .iter()
        .for_each(|error| warn(&format!("hive: {error}")));
    if report.errors.is_empty() {
        Ok(())
    } else {
        Err(Exit(1).into())
    }
}

/// A host that cannot be set up does not hold up the others.
fn set_up_hosts(
    context: &Context,
    options: &Options,
    launch: &Launch,
    report: &mut Report,
) -> Result<()> {
    let checkout = || {
        Checkout::containing(&context.folder())
            .context("this is not a checkout; leave out --project")
    };
    let project = options
        .project
        .then(checkout)
        .transpose()?
        .map(|checkout| checkout.root);
    for host in hosts::ALL {
        let target = setup::target(host, project.as_deref())?;
        let is_chosen = match &options.host {
            Some(name) => name == host.name,
            None => options.undo || setup::is_on_this_machine(host, &target),
        };
        if !is_chosen {
            continue;
        }
        let outcome = setup::plan(host, &target, launch, options.change()).and_then(|plan| {
            let is_untouched = options.undo
                && options.host.is_none()
                && plan.edits.is_empty()
                && plan.steps.is_empty();
            if is_untouched {
                Ok(())
            } else {
                let place = Place::of(host, &target);
                options.record(context, &plan, |record| _ = record.hosts.insert(place))?;
                report.carry_out_for(host, plan)
            }
        });
        report.errors.extend(
            outcome
                .err()
                .map(|error| format!("{}: {error:#}", host.title)),
        );
    }
    if report.hosts.is_empty() && report.errors.is_empty() {
        if !options.undo {
            let names: Vec<&str> = hosts::ALL.iter().map(|host| host.name).collect();
            bail!(
                "no agent host was found here. Install one, or name it: `hive setup {}`",
                names.join("|")
            );
        }
        report.lines.push("Nothing needs changing.".into());
    }
    if report.applied && !report.files.is_empty() {
        report
            .lines
            .push("Agents that start from now on see the change.".into());
    }
    // Hosts leave out variables such as this shell's proxy, and saving the settings notes them.
    if report.applied && !options.undo && context.home.path(config::FILE).exists() {
        report.errors.extend(
            Config::update(&context.home, |_| Ok(()))
                .err()
                .map(|error| format!("{error:#}")),
        );
    }
    Ok(())
}

impl Report {
    fn carry_out_for(&mut self, host: &'static Host, plan: Plan) -> Result<()> {
        self.hosts.push(host.name);
        self.lines.push(format!("{}:", host.title));
        let first = self.lines.len();
        let outcome = self.carry_out(plan);
        if self.applied {
            self.lines[first..]
                .iter_mut()
                .for_each(|line| line.insert_str(0, "  "));
        }
        outcome
    }

    fn carry_out(&mut self, plan: Plan) -> Result<()> {
        for (index, edit) in plan.edits.iter().enumerate() {
            if self.applied {
                let changed: Vec<_> = plan.edits[..index]
                    .iter()
                    .map(|edit| edit.path.to_string_lossy())
                    .collect();
                edit.apply().with_context(|| match changed.as_slice() {
                    [] => "nothing was changed".into(),
                    changed => format!(
                        "only {} was changed; mend the cause and run this again",
                        changed.join(" and ")
                    ),
                })?;
                self.lines.push(format!("Changed {}.", edit.path.display()));
            } else {
                self.lines.push(edit.difference());
            }
            self.files.push(ChangedFile {
                path: edit.path.clone(),
                difference: edit.difference(),
            });
        }
        if plan.edits.is_empty() {
            self.lines.push("Nothing needs changing.".into());
        } else if plan.allows_tools {
            self.lines.push(
                "Its agents may use Hive's tools, except `run`, without asking; --keep-prompts \
                 prevents that."
                    .into(),
            );
        }
        self.lines
            .extend(plan.steps.iter().map(|step| format!("Left to you: {step}")));
        self.steps.extend(plan.steps);
        Ok(())
    }
}
