//! Whose turn it is, and the messages that tell them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Candidate, CommitId, Journal, Run, RunPhase, Standing};
use crate::{
    address::Address,
    entry::NewEntry,
    names::{Key, WorkerId},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    Implement,
    Review,
    Check,
    Revise,
    Apply,
}

impl Duty {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Implement => "implement",
            Self::Review => "review",
            Self::Check => "check",
            Self::Revise => "revise",
            Self::Apply => "apply",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Turn {
    pub to: Address,
    pub duty: Duty,
    pub candidate: Address,
    /// The commit to work on: the base, for `implement`.
    pub commit: CommitId,
}

pub(super) fn due(run: &Run) -> Vec<Turn> {
    let won = |candidate: &Candidate| {
        run.winner()
            .is_some_and(|(winner, _)| *winner == candidate.implementer)
    };
    let mut turns = Vec::new();
    for candidate in &run.candidates {
        let implementer = &candidate.implementer;
        let latest = candidate.latest();
        let commit = latest.map_or(&run.terms.base, |latest| &latest.commit);
        let turn = |to: Address, duty| Turn {
            to,
            duty,
            candidate: implementer.clone(),
            commit: commit.clone(),
        };
        match candidate.standing {
            _ if run.phase == RunPhase::Decided && won(candidate) => {
                turns.push(turn(run.opener(), Duty::Apply))
            }
            _ if !run.phase.is_open() => {}
            Standing::Working => turns.push(turn(implementer.clone(), Duty::Implement)),
            Standing::Revising => turns.push(turn(implementer.clone(), Duty::Revise)),
            Standing::Pending => {
                turns.extend(
                    candidate
                        .awaited_reviewers(&run.terms)
                        .map(|seat| turn(seat.clone(), Duty::Review)),
                );
                if latest.is_some_and(|latest| latest.checks.is_empty()) {
                    let verifiers = run.terms.verifiers_of(implementer);
                    turns.extend(
                        verifiers
                            .map(|machine| turn(Address::Machine(machine.clone()), Duty::Check)),
                    );
                }
            }
            _ => {}
        }
    }
    turns
}

impl Journal {
    /// Every message that was due after any of its steps, some more than once.
    pub fn messages(&self) -> Vec<NewEntry> {
        let (first, rest) = self.steps.split_at(self.steps.len().min(1));
        let mut rest = rest.iter();
        let states = std::iter::successors(Run::replay(first).ok(), |run| {
            run.clone().advance(rest.next()?).ok()
        });
        states.flat_map(|run| run.messages()).collect()
    }
}

impl Run {
    /// The worker that the relay writes as.
    pub fn clerk() -> WorkerId {
        WorkerId::nearest("runs")
    }

    /// The whole machine, since an agent that opened the run may have exited, and a person applies
    /// it.
    fn opener(&self) -> Address {
        Address::Machine(self.opened_by.machine.clone())
    }

    /// What should have been said by now: the turns that are due, and how the run ended.
    ///
    /// They speak with Hive's voice, so they quote nothing that a participant wrote.
    pub fn messages(&self) -> Vec<NewEntry> {
        let mut messages: Vec<_> = self
            .turns
            .iter()
            .map(|turn| self.message(&turn.to, &self.instruction(turn)))
            .collect();
        let ending = match (self.phase, self.winner()) {
            (RunPhase::Cancelled, _) => "cancelled. Stop work on it.".into(),
            (RunPhase::Decided, None) => {
                format!("no winner. `hive run show {}` says why.", self.id)
            }
            (RunPhase::Decided, Some((winner, _))) => {
                format!("{winner} won. `hive run show {}` says why.", self.id)
            }
            _ => return messages,
        };
        // With no winner, reviewers may have been left in the middle of a turn.
        let reviewers = self
            .terms
            .reviewers
            .iter()
            .filter(|_| !self.sealed && self.winner().is_none());
        for to in self
            .terms
            .implementers
            .iter()
            .chain(reviewers)
            .chain([&self.opener()])
        {
            if messages
                .iter()
                .all(|message| message.to.as_ref() != Some(to))
            {
                messages.push(self.message(to, &ending));
            }
        }
        messages
    }

    fn instruction(
        &self,
        Turn {
            duty,
            candidate,
            commit,
            ..
        }: &Turn,
    ) -> String {
        let id = self.id;
        let commit = commit.short();
        let check = &self.terms.check;
        let preferring = match self.candidates.len() {
            1 => "",
            _ => {
                " Read every candidate first, and approve the best with `--prefer`: otherwise the \
                 smallest diff wins."
            }
        };
        match duty {
            Duty::Implement => format!(
                "your turn to implement. `hive run take {id}` prints the task and makes you a \
                 worktree. Commit there, then `hive run submit {id}`."
            ),
            Duty::Review => format!(
                "your turn to review {commit} by {candidate}. Read `hive run diff {id} {commit}`, \
                 then `hive run review {id} {commit} --approve` or `--changes 'what should \
                 change'`.{preferring}"
            ),
            Duty::Check => format!(
                "this machine's turn to run the check {check} on {commit} by {candidate}: `hive \
                 run check {id} {commit}`, unless its connector takes checks unattended."
            ),
            Duty::Revise => format!(
                "your turn to revise {commit}. `hive run show {id}` has the reviews and checks. \
                 Commit in your worktree, then `hive run submit {id}`; or give up with `hive run \
                 withdraw {id}`."
            ),
            Duty::Apply => format!(
                "{candidate} won with {commit}. A person applies it with `hive run apply {id}`."
            ),
        }
    }

    /// The key follows from the content, so a message written again after a database restore keeps
    /// its id.
    fn message(&self, to: &Address, text: &str) -> NewEntry {
        let body = format!("Run {}: {text}", self.id);
        let digest = Sha256::digest(format!("{to}\n{body}"));
        NewEntry {
            to: Some(to.clone()),
            category: Some("run".into()),
            reply_to: Some(self.id),
            ttl_seconds: self
                .phase
                .is_open()
                .then(|| self.terms.submit_seconds + self.terms.review_seconds),
            ..NewEntry::message(
                Key::nearest(&format!("turn:{}", hex::encode(digest))),
                Self::clerk(),
                body,
            )
        }
    }
}
