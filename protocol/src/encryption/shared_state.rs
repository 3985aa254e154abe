//! Opens the notes, tasks and runs that the relay has built from sealed entries.
//!
//! Each holds its entry's sealed body where the text would be. What its author said is taken from
//! there. How far it has got is the relay's ruling.

use uuid::Uuid;

use super::{Flaw, Keyring, SignedEntry};
use crate::{
    address::Author,
    blob::Files,
    handoff::{Handoff, HandoffStep, Offer},
    names::{Kind, MachineName, NoteName},
    note::{NoteEdit, Revision},
    redaction::MARKER,
    ruling::Ruling,
    run::{Run, RunRecord, RunStep, StepData},
    task::{AsTask, NewTask, Task, TaskStep},
};

impl Keyring {
    fn open_as(
        &self,
        kind: &str,
        id: Uuid,
        author: &Author,
        body: &str,
    ) -> Result<SignedEntry, Flaw> {
        let signed = self.open_body(body)?;
        Flaw::Altered.unless(
            signed.id == id && signed.author() == *author && signed.sent.kind.as_str() == kind,
        )?;
        Ok(signed)
    }

    pub fn open_revision(&self, name: &NoteName, revision: &mut Revision) -> Result<(), Flaw> {
        if revision.body == MARKER {
            return Ok(());
        }
        let signed = self.open_as(Kind::NOTE, revision.id, &revision.author, &revision.body)?;
        Flaw::Altered.unless(signed.sent.data_as().is_ok_and(|edit: NoteEdit| {
            (&edit.name, edit.note_type, edit.remove)
                == (name, revision.note_type, revision.removed)
        }))?;
        revision.body = signed.sent.body.clone();
        Ok(())
    }

    pub fn open_task(&self, task: &mut Task) -> Result<(), Flaw> {
        if task.text == MARKER {
            task.files = Files::default();
            task.handoff
                .iter_mut()
                .for_each(|it| (it.branch, it.commit, it.continues) = (None, None, None));
            return Ok(());
        }
        let signed = match (task.as_handoff(), &mut task.handoff) {
            (Some(handoff), Some(terms)) => {
                let (signed, offer) = self.open_offer(&handoff)?;
                let AsTask { continues, .. } = signed.sent.data_as().unwrap_or_default();
                Flaw::Altered.unless(continues.map(|it| it.task) == terms.continues)?;
                terms.branch = offer.branch;
                signed
            }
            _ => {
                let signed = self.open_as(Kind::TASK, task.id, &task.from, &task.text)?;
                let added = NewTask {
                    role: task.role.clone(),
                    paths: task.paths.clone(),
                    after: task.after.clone(),
                };
                Flaw::Altered.unless(
                    signed.sent.data_as() == Ok(TaskStep::Add(added))
                        && signed.sent.priority.unwrap_or_default() == task.priority,
                )?;
                signed
            }
        };
        task.files = Files::of(&signed.sent);
        task.text = signed.sent.body.clone();
        Ok(())
    }

    pub fn open_handoff(&self, handoff: &mut Handoff) -> Result<(), Flaw> {
        if handoff.summary == MARKER {
            (handoff.branch, handoff.commit) = (None, None);
            return Ok(());
        }
        let (signed, offer) = self.open_offer(handoff)?;
        handoff.branch = offer.branch;
        handoff.summary = signed.sent.body.clone();
        Ok(())
    }

    /// Its leases are not compared, since the relay rules on which of them move.
    fn open_offer(&self, handoff: &Handoff) -> Result<(SignedEntry, Offer), Flaw> {
        let signed = self.open_as(Kind::HANDOFF, handoff.id, &handoff.from, &handoff.summary)?;
        match signed.sent.data_as() {
            Ok(HandoffStep::Offer(offer))
                if signed.sent.to.as_ref() == Some(&handoff.to)
                    && offer.commit == handoff.commit =>
            {
                Ok((signed, offer))
            }
            _ => Err(Flaw::Altered),
        }
    }

    /// For the step of `run` that follows `earlier`, which have been opened. Returns its entry,
    /// unless it is a deadline.
    pub fn open_step(
        &self,
        run: Uuid,
        earlier: &[RunRecord],
        record: &mut RunRecord,
    ) -> Result<Option<SignedEntry>, Flaw> {
        let is_earlier = |id| earlier.iter().any(|it| it.id == id);
        Flaw::Replayed.unless(!is_earlier(record.id))?;
        // A tie goes to the lower `seq`.
        Flaw::Altered.unless(earlier.last().is_none_or(|it| it.seq < record.seq))?;
        if let RunStep::Deadline { phase } = record.data.step {
            Flaw::Unsealed.unless(record.by.machine == MachineName::hive())?;
            (record.by.worker, record.role) = (Run::clerk(), None);
            record.body = Ruling::RunDeadline { run, phase }.entry().body;
            record.data = StepData::deadline(run, phase);
            return Ok(None);
        }
        let signed = self.open_as(Kind::RUN, record.id, &record.by, &record.body)?;
        let data: StepData = signed.sent.data_as().map_err(|_| Flaw::Altered)?;
        Flaw::Altered.unless(
            data.run.unwrap_or(signed.id) == run
                && data.run.is_none() == earlier.is_empty()
                && data.after.is_none_or(is_earlier)
                && signed.sent.declared_role() == record.role
                && signed.has_clear_data(&record.data),
        )?;
        (record.data, record.body) = (data, signed.sent.body.clone());
        Ok(Some(signed))
    }
}
