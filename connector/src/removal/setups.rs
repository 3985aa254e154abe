//! Undoes every setup of one home, and its service.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::Removal;
use crate::{
    home::{Home, config::Config},
    hosts::{self, Host},
    platform::checkout::{Checkout, RUN_MARKER},
    setup::{
        self, Launch, Plan, git_hook,
        installed::{self, Installed},
        record::{Place, Record},
        service,
    },
};

/// One that cannot be undone does not hold up the others.
pub async fn undo(home: &Home, folder: &Path, removal: &mut Removal) -> Result<()> {
    let launch = Launch::new(home, None)?;
    let mut record = Record::load(home);
    add_usual_places(&mut record, home, folder, &launch).await;
    for place in &record.hosts {
        if let Some(host) = Host::named(&place.host) {
            carry_out(setup::plan_removal(host, place, &launch), removal);
        }
    }
    removal.is_program_in_use = record.hosts.iter().any(|place| {
        let found = entries_in(place, &launch).unwrap_or_default();
        found
            .iter()
            .flat_map(|it| it.words.first())
            .any(|program| launch.is_same_file(program))
    });
    for file in record
        .git_hooks
        .iter()
        .filter(|it| git_hook::serves(it, &launch))
    {
        carry_out(git_hook::plan(file, None), removal);
    }
    if service::is_installed(home) {
        match service::uninstall(home) {
            Ok(name) => removal.service = Some(name),
            Err(error) => removal.errors.push(format!("{error:#}")),
        }
    }
    record.remove_empty();
    Ok(())
}

/// The first release kept no record, so the user's settings and the known checkouts are searched.
async fn add_usual_places(record: &mut Record, home: &Home, folder: &Path, launch: &Launch) {
    let links = Config::load(home).unwrap_or_default().links;
    let linked = links.iter().flat_map(|link| link.checkouts());
    // A change to a run's worktree would be taken for the run's work.
    let checkouts = linked
        .chain(Checkout::containing(folder))
        .filter(|checkout| checkout.git_file(RUN_MARKER).is_none());
    let roots: BTreeSet<PathBuf> = checkouts.map(|checkout| checkout.root).collect();
    for project in roots.iter().map(|root| Some(root.as_path())).chain([None]) {
        for host in hosts::ALL {
            let place = setup::target(host, project).map(|target| Place::of(host, &target));
            // A project's settings may be the team's, and have come with the checkout.
            let is_ours = |place: &Place| project.is_none() || names_home(place, launch);
            record.hosts.extend(place.ok().filter(is_ours));
        }
    }
    for root in &roots {
        record.git_hooks.extend(git_hook::file(root).await);
    }
}

/// A file that cannot be read may, and so is reported.
fn names_home(place: &Place, launch: &Launch) -> bool {
    let is_named = |it: &Installed| {
        it.home
            .as_ref()
            .is_some_and(|first| launch.is_named(first, &it.words))
    };
    entries_in(place, launch).map_or(true, |found| found.iter().any(is_named))
}

fn entries_in(place: &Place, launch: &Launch) -> Result<Vec<Installed>> {
    let host = Host::named(&place.host).context("there is no such host")?;
    installed::find(
        host,
        &setup::target(host, place.project.as_deref())?,
        launch,
    )
}

fn carry_out(plan: Result<Plan>, removal: &mut Removal) {
    let outcome = plan.and_then(|plan| {
        removal.steps.extend(plan.steps);
        plan.edits.into_iter().try_for_each(|edit| {
            edit.apply()?;
            removal.files.push(edit.path);
            Ok(())
        })
    });
    removal
        .errors
        .extend(outcome.err().map(|error| format!("{error:#}")));
}
