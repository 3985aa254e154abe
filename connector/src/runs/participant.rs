//! One worker's hold on one run: its state as last fetched, and the way to add a step.

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use hive_protocol::{
    address::{Address, Author},
    entry::NewEntry,
    names::Kind,
    run::{
        Candidate, Duty, Journal, Run, RunRecord, RunStep, RunTerms, Runs, StepData, Submission,
        Turn,
    },
    terminal::one_line,
};
use uuid::Uuid;

use super::{
    plan::{self, Plan},
    verifier::Verifier,
};
use crate::{
    home::vault_id::VaultId,
    platform::git::Git,
    store::routing::{Alias, Reader, Target},
    worker::session::Session,
    workstation::Workstation,
};

const MIN_COMMIT_DIGITS: usize = 7;

pub struct Participant<'a> {
    pub session: &'a Session,
    pub run: Run,
    pub journal: Journal,
    reader: Reader,
}

pub async fn list(workstation: &Workstation, vault: &VaultId) -> Result<Runs> {
    Ok(workstation.routes(vault)?.runs().await?)
}

/// Replays the journal here, so that nothing is acted on that breaks the rules.
pub async fn load(workstation: &Workstation, vault: &VaultId, id: Uuid) -> Result<(Run, Journal)> {
    let journal: Journal = workstation.routes(vault)?.run_journal(id).await?;
    Ok((
        Run::replay(&journal.steps).context("this run's journal cannot be replayed here")?,
        journal,
    ))
}

impl<'a> Participant<'a> {
    /// Returns the run, and any warnings about its terms.
    pub async fn open(session: &'a Session, plan: Plan) -> Result<(Self, Vec<String>)> {
        let checkout = checkout(session)?;
        let (task, terms) = plan.pin(&checkout, &session.author().machine).await?;
        let warnings = plan::warnings(&checkout, &terms).await?;
        // Queued for a relay that is away, each attempt would become a run of its own.
        session
            .workstation
            .routes(&session.scope.vault)?
            .unchecked_runs()
            .await?;
        let data = StepData {
            run: None,
            after: None,
            step: RunStep::Open(terms),
        };
        let id = session
            .submit(session.record(Kind::RUN, &data, task)?)
            .await?
            .id;
        Ok((Self::fetch(session, id).await?, warnings))
    }

    /// `reference` is a run's id or the start of it.
    pub async fn find(session: &'a Session, reference: &str) -> Result<Self> {
        if let Ok(id) = reference.parse() {
            return Self::fetch(session, id).await;
        }
        let ids = session
            .workstation
            .routes(&session.scope.vault)?
            .unchecked_runs()
            .await?
            .runs
            .into_iter()
            .map(|run| run.id);
        match ids
            .filter(|id| !reference.is_empty() && id.to_string().starts_with(reference))
            .collect::<Vec<_>>()[..]
        {
            [id] => Self::fetch(session, id).await,
            [] => bail!(
                "no run's id starts with \"{}\"; `hive run list` shows them",
                one_line(reference)
            ),
            _ => bail!("several runs' ids start with {reference}; give more of it"),
        }
    }

    async fn fetch(session: &'a Session, id: Uuid) -> Result<Self> {
        let (run, journal) = load(&session.workstation, &session.scope.vault, id).await?;
        Ok(Self {
            session,
            run,
            journal,
            reader: session.workstation.store.read(|db| session.reader(db))?,
        })
    }

    pub async fn cancel(&mut self) -> Result<()> {
        self.step(RunStep::Cancel, "Cancelled the run.").await
    }

    /// Fails if the relay would refuse the step, before work is spent on it.
    pub fn try_step_locally(&self, step: RunStep) -> Result<()> {
        self.rehearse(self.run.clone(), step, "").map(drop)
    }

    fn rehearse(&self, run: Run, step: RunStep, body: &str) -> Result<Run> {
        let Alias { id, role } = self.alias_for(&step);
        let by = Author {
            worker: id,
            ..self.session.author()
        };
        let record = RunRecord {
            id: Uuid::nil(),
            seq: 0,
            at: Utc::now(),
            by,
            role,
            body: body.into(),
            data: self.data(step),
        };
        Ok(run.advance(&record)?)
    }

    /// As [`Self::try_step_locally`], for a step that needs the newest edition of the rules.
    pub fn try_choice_locally(&self, step: RunStep, body: &str) -> Result<()> {
        let mut run = self.run.clone();
        run.terms.rules = RunTerms::NEWEST_RULES;
        self.rehearse(run, step, body).map(drop)
    }

    /// Moves the run to the edition of the rules that has preferences and other candidates to
    /// apply. It waits for the first use, because it shuts out earlier releases.
    pub async fn allow_choices(&mut self) -> Result<()> {
        if self.run.terms.allows_choices() {
            return Ok(());
        }
        let rules = RunTerms::NEWEST_RULES;
        let terms = RunTerms {
            rules,
            ..self.run.terms.clone()
        };
        let body = format!("Moved the run to edition {rules} of the rules.");
        let Err(refusal) = self.step(RunStep::Open(terms), body).await else {
            return Ok(());
        };
        // Someone else may have got there first.
        self.refresh().await?;
        if self.run.terms.allows_choices() {
            return Ok(());
        }
        Err(refusal.context(format!(
            "this needs edition {rules} of the rules, and the relay did not move the run to it (if \
             it does not know the edition, upgrade hive-relay)"
        )))
    }

    pub async fn refresh(&mut self) -> Result<()> {
        *self = Self::fetch(self.session, self.run.id).await?;
        Ok(())
    }

    pub async fn step(&mut self, step: RunStep, body: impl Into<String>) -> Result<()> {
        let Alias { id, role } = self.alias_for(&step);
        let entry = self.session.record(Kind::RUN, &self.data(step), body)?;
        self.session
            .submit(NewEntry {
                worker: id,
                role: role.map(|role| role.to_string()),
                ..entry
            })
            .await?;
        self.refresh()
            .await
            .context("the step is recorded, but the run cannot be shown")
    }

    fn data(&self, step: RunStep) -> StepData {
        StepData {
            run: Some(self.run.id),
            after: Some(self.run.last_step),
            step,
        }
    }

    pub fn verifier(&self) -> Result<Verifier<'_>> {
        let Session {
            workstation, scope, ..
        } = self.session;
        Ok(Verifier {
            workstation,
            vault: &scope.vault,
            checkout: checkout(self.session)?,
            run: &self.run,
        })
    }

    pub fn is_among(&self, address: &Address) -> bool {
        self.answers_as(address).is_some()
    }

    fn answers_as(&self, address: &Address) -> Option<&Alias> {
        self.reader
            .answers_as(&Target::of_address(address, &self.session.author().machine))
    }

    /// A successor takes a step in the name that the run's terms give, since every machine must be
    /// able to replay it.
    fn alias_for(&self, step: &RunStep) -> Alias {
        let alias = match step {
            RunStep::Take { candidate }
            | RunStep::Submit { candidate, .. }
            | RunStep::Withdraw { candidate } => self.answers_as(candidate),
            RunStep::Review { candidate, .. } if !self.is_among(candidate) => {
                let is_due =
                    |turn: &&Turn| turn.duty == Duty::Review && turn.candidate == *candidate;
                let due = self.run.turns.iter().filter(is_due).map(|turn| &turn.to);
                due.chain(&self.run.terms.reviewers)
                    .find_map(|address| self.answers_as(address))
            }
            RunStep::Open(terms) => terms.reviewers.iter().find_map(|it| self.answers_as(it)),
            _ => None,
        };
        let worker = &self.session.worker;
        alias.cloned().unwrap_or_else(|| Alias {
            id: worker.id.clone(),
            role: worker.role.clone(),
        })
    }

    /// This worker's candidate, and its place among them.
    pub fn own_candidate(&self) -> Result<(usize, &Candidate)> {
        ensure!(
            self.run.phase.is_open(),
            "the run is already {}",
            self.run.phase.as_str()
        );
        self.run
            .candidates
            .iter()
            .enumerate()
            .find(|(_, it)| self.is_among(&it.implementer))
            .with_context(|| {
                let addresses: Vec<_> = self
                    .run
                    .terms
                    .implementers
                    .iter()
                    .map(Address::to_string)
                    .collect();
                format!(
                    "{} is not among the run's implementers ({}); check --as and --role",
                    self.session.author(),
                    addresses.join(", ")
                )
            })
    }

    /// The submission whose commit starts with `digits`. If rivals submitted the same, one on which
    /// `duty` is due.
    pub fn submission(&self, digits: &str, duty: Duty) -> Result<(Address, Submission)> {
        ensure!(
            digits.len() >= MIN_COMMIT_DIGITS,
            "give at least {MIN_COMMIT_DIGITS} digits of the commit"
        );
        let all = self.run.candidates.iter().flat_map(|it| {
            it.submissions
                .iter()
                .map(|submission| (&it.implementer, submission))
        });
        let found: Vec<_> = all
            .filter(|(_, submission)| submission.commit.as_str().starts_with(digits))
            .collect();
        ensure!(
            found
                .windows(2)
                .all(|pair| pair[0].1.commit == pair[1].1.commit),
            "several commits start with {digits}; give more digits"
        );
        let is_due = |candidate: &Address| {
            self.run.turns.iter().any(|turn| {
                turn.duty == duty && turn.candidate == *candidate && self.is_among(&turn.to)
            })
        };
        let (candidate, submission) = found
            .into_iter()
            .min_by_key(|(candidate, _)| !is_due(candidate))
            .with_context(|| {
                format!(
                    "no submitted commit starts with \"{}\"; `hive run show {}` lists them",
                    one_line(digits),
                    self.run.id
                )
            })?;
        Ok((candidate.clone(), submission.clone()))
    }
}

/// The checkout that the command was run in.
pub fn checkout(session: &Session) -> Result<Git> {
    let root = session.scope.root.as_ref().with_context(|| {
        format!(
            "run this in a checkout that is linked to {}",
            session.scope.vault
        )
    })?;
    Ok(Git::checkout(root))
}
