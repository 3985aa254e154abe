//! Undoes every setup of one home, and its service.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::Removal;
use crate::{
    home::{Home, config::Config},
    hosts::{self, Host},
    platform::checkout::Checkout,
    setup::{
        self, Launch, Plan, git_hook,
        record::{Place, Record},
        service,
    },
};

/// One that cannot be undone does not hold up the others.
pub async fn undo(home: &Home, folder: &Path, removal: &mut Removal) -> Result<()> {
    let launch = Launch::new(home, None)?;
    let mut record = Record::load(home);
    add_usual_places(&mut record, home, folder).await;
    for place in &record.hosts {
        if let Some(host) = Host::named(&place.host) {
            carry_out(setup::plan_removal(host, place, &launch), removal);
        }
    }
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
async fn add_usual_places(record: &mut Record, home: &Home, folder: &Path) {
    let links = Config::load(home).unwrap_or_default().links;
    let linked = links.iter().flat_map(|link| link.checkouts());
    let checkouts = linked.chain(Checkout::containing(folder));
    let roots: BTreeSet<PathBuf> = checkouts.map(|checkout| checkout.root).collect();
    for project in roots.iter().map(|root| Some(root.as_path())).chain([None]) {
        for host in hosts::ALL {
            let target = setup::target(host, project);
            record
                .hosts
                .extend(target.map(|target| Place::of(host, &target)));
        }
    }
    for root in &roots {
        record.git_hooks.extend(git_hook::file(root).await);
    }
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
