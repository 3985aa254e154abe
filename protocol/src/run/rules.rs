//! Which steps are legal, and what each changes.

use chrono::TimeDelta;

use super::{
    Application, BundleHash, Candidate, Check, CheckReport, CommitId, Decision, PATH_BYTES,
    PROTECTED_PATHS, REPEATS, Review, Run, RunPhase, RunRecord, RunStep, RunTerms, Standing,
    Submission, TEXT_BYTES,
};
use crate::{
    Invalid,
    address::{Address, Author},
    entry::is_sealed,
    names::{MachineName, is_plain},
    problem::{Code, Rejection},
    require,
};

type Ruled<T = ()> = Result<T, Rejection>;

fn illegal(detail: String) -> Rejection {
    Rejection::new(Code::IllegalStep, detail)
        .then("`hive run show RUN` says where the run stands, and whose turn it is.")
}

macro_rules! allow_if {
    ($condition:expr, $($otherwise:tt)+) => {
        if !$condition {
            return Err(illegal(format!($($otherwise)+)));
        }
    };
}

impl Run {
    pub(super) fn open(record: &RunRecord, terms: &RunTerms) -> Ruled<Self> {
        record.data.step.validate(&record.body)?;
        let candidate = |implementer: &Address| Candidate {
            implementer: implementer.clone(),
            standing: Standing::Working,
            taken_by: None,
            submissions: Vec::new(),
        };
        let run = Self {
            id: record.id,
            task: record.body.clone(),
            opened_by: record.by.clone(),
            opened_at: record.at,
            terms: terms.clone(),
            phase: RunPhase::Implementing,
            sealed: true,
            deadline: record
                .at
                .checked_add_signed(TimeDelta::seconds(terms.submit_seconds.into())),
            candidates: terms.implementers.iter().map(candidate).collect(),
            turns: Vec::new(),
            verdict: None,
            applications: Vec::new(),
            last_step: record.id,
        };
        Ok(run.settled(record))
    }

    /// The run after one more step.
    pub fn advance(mut self, record: &RunRecord) -> Ruled<Self> {
        record.data.step.validate(&record.body)?;
        let step = &record.data.step;
        allow_if!(
            self.phase.is_open() || matches!(step, RunStep::Apply { .. } | RunStep::Open(_)),
            "The run is already {}",
            self.phase.as_str()
        );
        match step {
            RunStep::Open(terms) => self.raise_edition(record, terms)?,
            RunStep::Take { candidate } => {
                let taken_by = &mut self.own(candidate, record)?.taken_by;
                allow_if!(
                    taken_by.is_none(),
                    "The work of {candidate} is already taken"
                );
                *taken_by = Some(record.by.clone());
            }
            RunStep::Submit {
                candidate,
                commit,
                bundle,
            } => self.submit(record, candidate, commit, bundle)?,
            RunStep::Withdraw { candidate } => {
                self.own(candidate, record)?.standing = Standing::Withdrawn
            }
            RunStep::Review {
                candidate,
                commit,
                decision,
            } => self.review(record, candidate, commit, *decision)?,
            RunStep::Check {
                candidate,
                commit,
                report,
            } => self.check(record, candidate, commit, report)?,
            RunStep::Deadline { phase } => {
                allow_if!(
                    record.by.machine == MachineName::hive(),
                    "Only the relay says that a deadline has passed"
                );
                allow_if!(
                    *phase == self.phase,
                    "The run is no longer {}",
                    phase.as_str()
                );
                if self.sealed {
                    self.unseal(record.at)
                } else {
                    self.decide()
                }
            }
            RunStep::Apply { merge } => {
                let passed = self.applied_by(&record.body).and_then(Candidate::passing);
                allow_if!(
                    self.verdict.is_some() && passed.is_some(),
                    "The run has no winner to apply, or the named candidate did not pass its check"
                );
                within_repeats(
                    self.applications.iter().map(|application| &application.by),
                    record,
                    "applied",
                )?;
                self.applications.push(Application {
                    by: record.by.clone(),
                    at: record.at,
                    merge: merge.clone(),
                });
                self.phase = RunPhase::Applied;
            }
            RunStep::Cancel => {
                let opener = &self.opened_by.machine;
                allow_if!(
                    record.by.machine == *opener,
                    "Only {opener}, which opened the run, can cancel it"
                );
                self.phase = RunPhase::Cancelled;
            }
        }
        Ok(self.settled(record))
    }

    /// A release that lacks the edition refuses this step, and any journal that holds it, so it
    /// never reaches another verdict from the same steps.
    fn raise_edition(&mut self, record: &RunRecord, terms: &RunTerms) -> Ruled {
        let raised = RunTerms {
            rules: terms.rules,
            ..self.terms.clone()
        };
        allow_if!(
            terms.rules > self.terms.rules && *terms == raised,
            "The run is already open"
        );
        let seated = |seat: &Address| seat.includes(&record.by, record.role.as_ref());
        allow_if!(
            self.verdict.is_some()
                || (self.phase == RunPhase::Reviewing && self.terms.reviewers.iter().any(seated)),
            "Before the verdict, only a reviewer changes the edition of the rules, during reviewing"
        );
        self.terms = raised;
        // Until now, such a line was only a part of a comment.
        self.drop_preferences(None);
        Ok(())
    }

    fn admit_reviewer(&self, record: &RunRecord, implementer: &Address) -> Ruled {
        let who = &record.by;
        let role = record.role.as_ref();
        let seated = |seat: &Address| seat.includes(who, role);
        allow_if!(
            self.terms.reviewers.iter().any(seated),
            "{who} is not one of the run's reviewers ({})",
            self.terms
                .reviewers
                .iter()
                .map(Address::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        );
        // A machine chooses its workers' names and roles, so only the terms can set two of its
        // workers apart.
        let is_neighbour = implementer.machine() == Some(&who.machine);
        let is_apart = self
            .terms
            .reviewers_of(implementer)
            .any(|seat| seated(seat) && (!is_neighbour || seat.machine().is_some()));
        let wrote_it = self
            .candidate(implementer)
            .into_iter()
            .flat_map(|it| &it.submissions)
            .any(|it| it.by == *who);
        allow_if!(
            is_apart && !wrote_it && !implementer.includes(who, role),
            "{who} cannot review its own work"
        );
        Ok(())
    }

    fn submit(
        &mut self,
        record: &RunRecord,
        implementer: &Address,
        commit: &CommitId,
        bundle: &BundleHash,
    ) -> Ruled {
        allow_if!(
            *commit != self.terms.base,
            "That commit is the base; commit a change first"
        );
        let limit = self.terms.revisions as usize;
        let submissions = &mut self.own(implementer, record)?.submissions;
        allow_if!(
            submissions.iter().all(|earlier| earlier.commit != *commit),
            "That commit was already submitted"
        );
        allow_if!(
            submissions.len() <= limit,
            "The run's revision limit of {limit} is used up"
        );
        submissions.push(Submission {
            commit: commit.clone(),
            bundle: bundle.clone(),
            by: record.by.clone(),
            seq: record.seq,
            at: record.at,
            reviews: Vec::new(),
            checks: Vec::new(),
        });
        Ok(())
    }

    fn review(
        &mut self,
        record: &RunRecord,
        implementer: &Address,
        commit: &CommitId,
        decision: Decision,
    ) -> Ruled {
        self.admit_reviewer(record, implementer)?;
        let reviews = &self.current(implementer, commit)?.reviews;
        within_repeats(reviews.iter().map(|review| &review.by), record, "reviewed")?;
        let RunRecord {
            id,
            by,
            role,
            at,
            body: comment,
            ..
        } = record.clone();
        let review = Review {
            id,
            by,
            role,
            at,
            decision,
            comment,
        };
        if review.is_preference(&self.terms) {
            self.drop_preferences(Some(&review));
        }
        self.current(implementer, commit)?.reviews.push(review);
        Ok(())
    }

    fn check(
        &mut self,
        record: &RunRecord,
        implementer: &Address,
        commit: &CommitId,
        report: &CheckReport,
    ) -> Ruled {
        let machine = &record.by.machine;
        allow_if!(
            implementer.machine() != Some(machine),
            "A check runs on a machine other than the author's"
        );
        allow_if!(
            self.terms.verifiers.contains(machine),
            "{machine} is not one of the run's verifiers"
        );
        let checks = &mut self.current(implementer, commit)?.checks;
        within_repeats(checks.iter().map(|check| &check.by), record, "checked")?;
        let RunRecord {
            id,
            by,
            at,
            body: output,
            ..
        } = record.clone();
        checks.push(Check {
            id,
            by,
            at,
            report: report.clone(),
            output,
        });
        Ok(())
    }

    fn contender(&mut self, implementer: &Address) -> Ruled<&mut Candidate> {
        let found = self
            .candidates
            .iter_mut()
            .find(|candidate| candidate.implementer == *implementer);
        let candidate = found.ok_or_else(|| {
            illegal(format!(
                "{implementer} is not one of the run's implementers"
            ))
        })?;
        allow_if!(
            candidate.standing != Standing::Withdrawn,
            "{implementer} has withdrawn"
        );
        allow_if!(
            candidate.standing != Standing::Absent,
            "{implementer} submitted nothing before the deadline"
        );
        Ok(candidate)
    }

    fn own(&mut self, implementer: &Address, record: &RunRecord) -> Ruled<&mut Candidate> {
        allow_if!(
            implementer.includes(&record.by, record.role.as_ref()),
            "{} cannot act for {implementer}",
            record.by
        );
        self.contender(implementer)
    }

    /// The submission of `commit`, if it is there to be judged.
    fn current(&mut self, implementer: &Address, commit: &CommitId) -> Ruled<&mut Submission> {
        allow_if!(
            !self.sealed,
            "The candidates are sealed until all are in or the deadline passes"
        );
        let submissions = &mut self.contender(implementer)?.submissions;
        let Some(index) = submissions
            .iter()
            .position(|submission| submission.commit == *commit)
        else {
            return Err(Rejection::new(
                Code::OutOfTurn,
                format!("{implementer} has not submitted {}", commit.short()),
            ));
        };
        allow_if!(
            index + 1 == submissions.len(),
            "{implementer} has since revised {}",
            commit.short()
        );
        Ok(&mut submissions[index])
    }
}

/// Counted by machine, so that nobody can use up another's steps.
fn within_repeats<'a>(
    earlier: impl Iterator<Item = &'a Author>,
    record: &RunRecord,
    done: &str,
) -> Ruled {
    let machine = &record.by.machine;
    allow_if!(
        earlier.filter(|by| by.machine == *machine).count() < REPEATS,
        "{machine} has {done} that commit {REPEATS} times"
    );
    Ok(())
}

impl RunStep {
    /// Checks the step and its text, whatever state the run is in.
    pub(crate) fn validate(&self, body: &str) -> Result<(), Invalid> {
        require!(
            body.len() <= TEXT_BYTES || is_sealed(body),
            "a task, review or output holds at most {TEXT_BYTES} bytes"
        );
        let is_blank = body.trim().is_empty();
        match self {
            RunStep::Open(terms) => {
                require!(!is_blank, "a run needs a task");
                terms.validate()?;
            }
            RunStep::Review {
                decision: Decision::RequestChanges,
                ..
            } => require!(!is_blank, "say what should change"),
            RunStep::Check {
                report:
                    CheckReport {
                        protected_edits: paths,
                        ..
                    },
                ..
            } => require!(
                paths.len() <= PROTECTED_PATHS
                    && paths.iter().all(|path| is_plain(path, PATH_BYTES)),
                "a check lists at most {PROTECTED_PATHS} protected edits, each one line of at most \
             {PATH_BYTES} bytes"
            ),
            _ => {}
        }
        Ok(())
    }
}
