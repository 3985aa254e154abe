//! Answers `hive overlap`: captures this worktree now, and compares it.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use hive_protocol::{
    lease::{Lease, Resource},
    path_pattern::PathPattern,
    problem::Code,
    terminal::pluralize,
    worktree::{FileChange, OtherWorktree},
};
use serde::Serialize;

use super::{
    NotReady,
    capture::Capture,
    diff_cache::DiffCache,
    lines,
    review::{Overlap, Review, SETTLING, Verdict},
    sharing,
    watched::is_watched,
    worktrees::{Own, Worktrees},
};
use crate::{
    home::config::{Link, Radar},
    platform::checkout::Checkout,
    relay::{Failure, SHORT_TIMEOUT},
    store::leases,
    worker::session::Session,
};

const SETTLING_POLL: Duration = Duration::from_millis(100);

#[derive(Default, Serialize)]
pub struct Report {
    pub overlaps: Vec<Overlap>,
    /// Other workers' leases on the paths that were asked about.
    pub leases: Vec<Lease>,
    /// Why the answer is weaker than it could be.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub is_offline: bool,
}

impl Report {
    /// With `paths`, it is about those alone, whether or not this worktree has changed them.
    pub async fn of(session: &Session, paths: &[Resource]) -> Result<Self> {
        let scope = &session.scope;
        let checkout = scope.root.as_deref().and_then(Checkout::containing);
        let (link, checkout) = scope
            .link
            .as_ref()
            .zip(checkout)
            .context("run this in a linked checkout")?;
        let mut report = Self::default();
        let outcome = if link.radar == Radar::On && is_watched(&checkout) {
            report
                .compare_with_all(session, link, &checkout, paths)
                .await
        } else {
            report
                .compare_with_trunk(session, link, &checkout, paths)
                .await
        };
        if let Err(error) = outcome {
            let cause = error.downcast::<NotReady>()?;
            report
                .notes
                .push(format!("Nothing was compared, because {cause}."));
        }
        report.leases = session
            .workstation
            .store
            .read(|db| leases::in_force(db, &scope.vault))?;
        report.leases.retain(|lease| {
            lease.holder() != session.author()
                && paths.iter().any(|it| it.overlaps(&lease.resource))
        });
        Ok(report)
    }

    async fn compare_with_trunk(
        &mut self,
        session: &Session,
        link: &Link,
        checkout: &Checkout,
        paths: &[Resource],
    ) -> Result<()> {
        let capture = Capture::take(checkout, None).await?;
        self.notes.push(match link.radar {
            Radar::On => "A run's worktrees overlap on purpose, so only \
                 the trunk was compared."
                .into(),
            Radar::Off => format!(
                "The radar is off, so only the trunk was compared; `hive link {} \
                     --radar on` turns it on.",
                link.vault
            ),
        });
        let own = Own::unshared(checkout, capture, session.author().machine);
        let nobody = Worktrees::default();
        self.take_in(
            Review::of(&own, &nobody, &mut DiffCache::default()).await,
            &own,
            &nobody,
            paths,
        );
        Ok(())
    }

    async fn compare_with_all(
        &mut self,
        session: &Session,
        link: &Link,
        checkout: &Checkout,
        paths: &[Resource],
    ) -> Result<()> {
        let workstation = &session.workstation;
        let vault = &link.vault;
        let routes = workstation.routes(vault)?.within(SHORT_TIMEOUT);
        let (captured, mut exchange) = tokio::join!(
            Capture::refresh(workstation, link, checkout),
            sharing::fetch(workstation, vault, routes)
        );
        let obstacle = captured
            .err()
            .map(anyhow::Error::downcast::<NotReady>)
            .transpose()?;
        let mut cache = DiffCache::default();
        let deadline = workstation.store.clock.now() + SETTLING;
        loop {
            let all = workstation
                .store
                .read(|db| Worktrees::load(workstation, db, vault))?;
            let Some(own) = all.own.iter().find(|it| it.row.root == checkout.root) else {
                return Err(obstacle
                    .context("the capture was not kept; run this again")?
                    .into());
            };
            let review = Review::of(own, &all, &mut cache).await;
            let is_whole = review.save(&workstation.store, own)?.is_whole;
            if exchange.is_ok() {
                exchange = sharing::publish(workstation, vault, routes).await;
            }
            if review.is_unsettled && exchange.is_ok() && all.now < deadline {
                tokio::time::sleep(SETTLING_POLL).await;
                exchange = sharing::fetch(workstation, vault, routes).await;
                continue;
            }
            self.notes.extend(
                obstacle.map(|it| format!("This shows the worktree as it last was, because {it}.")),
            );
            self.notes.extend((!is_whole).then(|| {
                "The changes are too many to share whole, so others see a part of them.".into()
            }));
            self.take_in(review, own, &all, paths);
            return exchange.or_else(|error| self.note_failure(error));
        }
    }

    fn note_failure(&mut self, error: anyhow::Error) -> Result<()> {
        let failure = error.downcast::<Failure>()?;
        self.is_offline = true;
        self.notes.push(match failure.code() {
            Some(Code::NotFound) => {
                "The relay is too old to share worktrees; upgrade hive-relay.".into()
            }
            _ => {
                format!("Other machines' worktrees are shown as they were last heard of. {failure}")
            }
        });
        Ok(())
    }

    fn take_in(&mut self, review: Review, own: &Own, all: &Worktrees, paths: &[Resource]) {
        self.overlaps = review.overlaps;
        if !paths.is_empty() {
            self.overlaps.extend(changed_only_by_others(own, all));
            let patterns: Vec<PathPattern> = paths.iter().map(Resource::pattern).collect();
            let is_wanted =
                |path: &Resource| patterns.iter().any(|it| it.may_cover(&path.pattern()));
            self.overlaps
                .retain(|it| is_wanted(&it.path) || is_wanted(&it.origin.0));
        }
        self.notes.extend(own.capture.notes.clone());
        let by_path = self.overlaps.iter().filter(|it| it.is_by_path).count() as u64;
        if by_path > 0 {
            let overlaps = pluralize(by_path, "overlap is", "overlaps are");
            self.notes.push(format!(
                "{overlaps} known by path alone, because a change is too large or a \
                 partial clone lacks its content."
            ));
        }
        if self.overlaps.iter().any(|it| it.is_guess) {
            self.notes.push(
                "Some verdicts are guesses, because the other machine has not said how \
                 its starting point differs; `git fetch` may mend that."
                    .into(),
            );
        }
        let unreadable = all.unreadable.iter();
        self.notes.extend(unreadable.map(|machine| {
            format!("A summary from @{machine} cannot be read, and was passed over.")
        }));
    }

    pub fn has_conflict(&self) -> bool {
        self.overlaps
            .iter()
            .any(|it| it.verdict == Verdict::Conflict)
    }
}

fn changed_only_by_others(own: &Own, all: &Worktrees) -> Vec<Overlap> {
    let changed: BTreeSet<&Resource> = own
        .capture
        .summary
        .files
        .iter()
        .flat_map(|it| [&it.path, it.old_path()])
        .collect();
    let overlap = |file: &FileChange, with: Option<OtherWorktree>| {
        (!changed.contains(file.old_path()) && !changed.contains(&file.path)).then(|| Overlap {
            path: file.old_path().clone(),
            verdict: Verdict::SameFile,
            with,
            lines: lines::numbers(file.hunks.as_deref().unwrap_or_default(), &[]),
            origin: (file.path.clone(), file.base),
            is_guess: false,
            is_by_path: false,
        })
    };
    let in_trunk = own
        .capture
        .trunk_files
        .iter()
        .map(|file| overlap(file, None));
    let in_worktrees = all.peers_of(own).flat_map(|peer| {
        peer.summary
            .files
            .iter()
            .map(|file| overlap(file, Some(peer.contact(file))))
    });
    in_trunk.chain(in_worktrees).flatten().collect()
}
