//! Seals and opens presence and worktrees' summaries, and what the relay counts from those.

use hive_protocol::{
    advice::Evidence,
    encryption::Flaw,
    friction::FrictionQuery,
    insight::Insight,
    names::Signal,
    presence::{DetailedReport, DetailedRoster, PresenceReceipt},
    worktree::{WorktreePage, WorktreeReceipt},
};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Current, Result, Routes, local};

impl Routes<'_> {
    pub async fn report_presence(self, mut report: DetailedReport) -> Result<PresenceReceipt> {
        if let Some(vault) = self.encrypted() {
            let Current { keyring, now } = vault.current().await?;
            for worker in &mut report.workers {
                keyring
                    .seal_presence(&mut worker.present, now)
                    .map_err(local)?;
            }
        }
        self.relay.report_presence(&report).await
    }

    /// Only machines that hold the key are listed.
    pub async fn detailed_roster(self) -> Result<DetailedRoster> {
        let mut roster = self.relay.detailed_roster().await?;
        let Some(vault) = self.encrypted() else {
            return Ok(roster);
        };
        let keyring = vault.current().await?.keyring;
        let is_member = |name: &_| keyring.log().machine_named(name).is_some();
        roster.machines.retain(|it| is_member(&it.member.machine));
        for mut detail in std::mem::take(&mut roster.workers) {
            let worker = &mut detail.worker;
            if is_member(&worker.machine) {
                let outcome = keyring.open_presence(worker);
                let subject = format!("@{}/{}", worker.machine, worker.worker);
                roster
                    .workers
                    .extend(vault.checked("worker", subject, outcome)?.map(|()| detail));
            }
        }
        Ok(roster)
    }

    /// A summary that is refused becomes `null`, so that its version still counts as fetched.
    pub async fn worktrees(self, after: Option<i64>) -> Result<WorktreePage> {
        let mut page = self.relay.worktrees(after).await?;
        let Some(vault) = self.encrypted() else {
            return Ok(page);
        };
        let keyring = vault
            .keyring_for(Vec::from_iter(
                page.worktrees.iter().map(|it| it.summary.get()),
            ))
            .await?;
        for worktree in &mut page.worktrees {
            let opened =
                keyring.open_summary(worktree.id, &worktree.machine, worktree.summary.get());
            let opened =
                opened.and_then(|json| RawValue::from_string(json).map_err(|_| Flaw::Unsigned));
            worktree.summary = vault
                .checked("worktree", worktree.id, opened)?
                .unwrap_or_default();
        }
        Ok(page)
    }

    pub async fn replace_worktree(self, id: Uuid, summary: &RawValue) -> Result<WorktreeReceipt> {
        let Some(vault) = self.encrypted() else {
            return self.relay.replace_worktree(id, summary).await;
        };
        let Current { keyring, now } = vault.current().await?;
        let sealed = keyring
            .seal_summary(id, summary.get(), now)
            .map_err(local)?;
        self.relay
            .replace_worktree(id, &RawValue::from_string(sealed).map_err(local)?)
            .await
    }

    /// The advice is worded here, since agents read it outside any fence.
    pub async fn friction_summary(self, query: &FrictionQuery) -> Result<Insight> {
        let mut insight = self.relay.friction_summary(query).await?;
        let Some(vault) = self.encrypted() else {
            return Ok(insight);
        };
        let served = std::mem::take(&mut insight.conflicts.hottest_files);
        let keyring = vault
            .keyring_for(Vec::from_iter(served.iter().map(|it| it.path.as_str())))
            .await?;
        let files = &mut insight.conflicts.hottest_files;
        for mut file in served {
            let Ok(path) = keyring.open_path(&file.path) else {
                continue;
            };
            file.path = path;
            // A path is sealed anew in each epoch.
            match files.iter_mut().find(|it| it.path == file.path) {
                Some(same) => same.conflicts = same.conflicts.saturating_add(file.conflicts),
                None => files.push(file),
            }
        }
        files.sort_by_key(|it| std::cmp::Reverse(it.conflicts));
        let evidence = Evidence {
            contended_leases: &insight.summary.contended_leases,
            conflicts: &insight.conflicts,
        };
        for advice in &mut insight.summary.advice {
            *advice = evidence.advice_on(Signal::nearest(&advice.signal).as_str(), advice.count);
        }
        Ok(insight)
    }
}
