//! Where a run stands.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    Candidate, CommitId, RunRecord, RunStep, RunTerms, Standing, Submission, Turn, Verdict,
    selection, turns,
};
use crate::{
    address::{Address, Author},
    problem::{Code, Rejection},
};

const TITLE_CHARACTERS: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunPhase {
    Implementing,
    Reviewing,
    /// There is a verdict, with or without a winner.
    Decided,
    Applied,
    Cancelled,
}

impl RunPhase {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Implementing | Self::Reviewing)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Implementing => "implementing",
            Self::Reviewing => "reviewing",
            Self::Decided => "decided",
            Self::Applied => "applied",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: Uuid,
    pub task: String,
    pub opened_by: Author,
    pub opened_at: DateTime<Utc>,
    pub terms: RunTerms,
    pub phase: RunPhase,
    /// While it holds, a bundle goes only to the machine that uploaded it.
    pub sealed: bool,
    /// When the present phase ends at the latest. Null once the run is closed.
    pub deadline: Option<DateTime<Utc>>,
    pub candidates: Vec<Candidate>,
    /// What is due now, and from whom.
    pub turns: Vec<Turn>,
    pub verdict: Option<Verdict>,
    pub applications: Vec<Application>,
    /// What the next step gives as its `after`.
    pub last_step: Uuid,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Application {
    pub by: Author,
    pub at: DateTime<Utc>,
    pub merge: CommitId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: Uuid,
    /// The start of the task's first line.
    pub title: String,
    pub opened_by: Author,
    pub opened_at: DateTime<Utc>,
    pub phase: RunPhase,
    pub deadline: Option<DateTime<Utc>>,
    pub implementers: Vec<Address>,
    pub turns: Vec<Turn>,
    pub winner: Option<Address>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Runs {
    /// Open ones first, then the newest.
    pub runs: Vec<RunSummary>,
}

impl Run {
    /// The state that a journal leads to, or why one of its steps is illegal.
    pub fn replay(journal: &[RunRecord]) -> Result<Self, Rejection> {
        let (first, rest) = journal
            .split_first()
            .ok_or_else(|| Rejection::new(Code::OutOfTurn, "The vault has no such run"))?;
        let RunStep::Open(terms) = &first.data.step else {
            return Err(Rejection::new(
                Code::InvalidEntry,
                "Every step but `open` names its run",
            ));
        };
        rest.iter()
            .try_fold(Self::open(first, terms)?, Self::advance)
    }

    /// Derives what follows from the steps so far, of which `record` is the newest.
    pub(super) fn settled(mut self, record: &RunRecord) -> Self {
        self.last_step = record.id;
        self.rank();
        if self.phase == RunPhase::Implementing && !self.has(Standing::Working) {
            self.unseal(record.at);
        }
        if self.phase == RunPhase::Reviewing
            && !self.has(Standing::Pending)
            && !self.has(Standing::Revising)
        {
            self.decide();
        }
        self.deadline = self.deadline.filter(|_| self.phase.is_open());
        self.turns = turns::due(&self);
        self
    }

    pub(super) fn unseal(&mut self, at: DateTime<Utc>) {
        (self.phase, self.sealed) = (RunPhase::Reviewing, false);
        self.deadline = at.checked_add_signed(TimeDelta::seconds(self.terms.review_seconds.into()));
        self.rank();
    }

    pub(super) fn decide(&mut self) {
        self.phase = RunPhase::Decided;
        self.rank();
        self.verdict = Some(selection::select(&self.candidates, &self.terms));
    }

    fn rank(&mut self) {
        for candidate in &mut self.candidates {
            candidate.standing = candidate.standing_in(self.phase, &self.terms);
        }
    }

    fn has(&self, standing: Standing) -> bool {
        self.candidates
            .iter()
            .any(|candidate| candidate.standing == standing)
    }

    pub fn candidate(&self, implementer: &Address) -> Option<&Candidate> {
        self.candidates
            .iter()
            .find(|candidate| candidate.implementer == *implementer)
    }

    pub fn submissions(&self) -> impl Iterator<Item = &Submission> {
        self.candidates
            .iter()
            .flat_map(|candidate| &candidate.submissions)
    }

    pub fn winner(&self) -> Option<(&Address, &Submission)> {
        let winner = self.verdict.as_ref()?.winner.as_ref()?;
        Some((
            &winner.candidate,
            self.candidate(&winner.candidate)?.latest()?,
        ))
    }

    pub fn summary(&self) -> RunSummary {
        RunSummary {
            id: self.id,
            title: self
                .task
                .trim()
                .lines()
                .next()
                .unwrap_or_default()
                .chars()
                .take(TITLE_CHARACTERS)
                .collect(),
            opened_by: self.opened_by.clone(),
            opened_at: self.opened_at,
            phase: self.phase,
            deadline: self.deadline,
            implementers: self.terms.implementers.clone(),
            turns: self.turns.clone(),
            winner: self.winner().map(|(candidate, _)| candidate.clone()),
        }
    }
}
