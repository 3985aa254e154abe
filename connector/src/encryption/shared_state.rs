//! Opens the notes, tasks, handoffs and runs that the relay serves. One that is not what its author
//! signed is reported and left out.

use hive_protocol::{
    self,
    blob::BlobHash,
    encryption::{Flaw, Keyring, SignedEntry, files::SealedFile},
    note::{Note, NotePage},
    problem::Code,
    redaction::MARKER,
    run::{Journal, Run, Runs},
    task::{HandoffDetail, HandoffDetails, NextRequest, NextTask, Task, TaskQuery, Tasks},
};
use uuid::Uuid;

use super::{EncryptedVault, Result, Routes};
use crate::relay::{BlobOwner, Failure};

/// A task that is refused stays reserved for a while, so the relay then names the next.
const MAX_REFUSED_TASKS: usize = 20;

type Opener<T> = fn(&Keyring, &mut T) -> std::result::Result<(), Flaw>;

/// Something that the relay has built from one sealed entry.
trait Sealed: Sized {
    const KIND: &str;
    const OPEN: Opener<Self>;
    fn id(&self) -> Uuid;
    fn text(&self) -> &str;
}

impl Sealed for Task {
    const KIND: &str = "task";
    const OPEN: Opener<Self> = Keyring::open_task;

    fn id(&self) -> Uuid {
        self.id
    }

    fn text(&self) -> &str {
        &self.text
    }
}

impl Sealed for HandoffDetail {
    const KIND: &str = "handoff";
    const OPEN: Opener<Self> = |keyring, detail| keyring.open_handoff(&mut detail.handoff);

    fn id(&self) -> Uuid {
        self.handoff.id
    }

    fn text(&self) -> &str {
        &self.handoff.summary
    }
}

impl Routes<'_> {
    async fn open_each<T: Sealed>(self, served: Vec<T>) -> Result<Vec<T>> {
        let Some(vault) = self.encrypted() else {
            return Ok(served);
        };
        let keyring = vault
            .keyring_for(Vec::from_iter(served.iter().map(T::text)))
            .await?;
        let mut opened = Vec::new();
        for mut item in served {
            let outcome = T::OPEN(&keyring, &mut item);
            opened.extend(vault.checked(T::KIND, item.id(), outcome)?.map(|()| item));
        }
        Ok(opened)
    }

    async fn open_one<T: Sealed>(self, id: Uuid, mut served: T) -> Result<T> {
        if let Some(vault) = self.encrypted() {
            let keyring = vault.keyring_for([served.text()]).await?;
            let outcome = match served.id() == id {
                true => T::OPEN(&keyring, &mut served),
                false => Err(Flaw::Altered),
            };
            vault.required(T::KIND, id, outcome)?;
        }
        Ok(served)
    }

    /// Also returns how many the relay served, by which the next page begins.
    pub async fn tasks(self, query: &TaskQuery) -> Result<(Tasks, usize)> {
        let Tasks { tasks, total } = self.relay.tasks(query).await?;
        let served = tasks.len();
        Ok((
            Tasks {
                tasks: self.open_each(tasks).await?,
                total,
            },
            served,
        ))
    }

    pub async fn task(self, id: Uuid) -> Result<Task> {
        self.open_one(id, self.relay.task(id).await?).await
    }

    pub async fn reserve_task(self, request: &NextRequest) -> Result<NextTask> {
        for _ in 0..MAX_REFUSED_TASKS {
            let NextTask { task, is_paused } = self.relay.reserve_task(request).await?;
            let was_named = task.is_some();
            let task = self.open_each(Vec::from_iter(task)).await?.pop();
            if task.is_some() || !was_named {
                return Ok(NextTask { task, is_paused });
            }
        }
        Ok(NextTask {
            task: None,
            is_paused: false,
        })
    }

    pub async fn handoffs(self) -> Result<HandoffDetails> {
        let handoffs = self
            .open_each(self.relay.handoffs().await?.handoffs)
            .await?;
        Ok(HandoffDetails { handoffs })
    }

    pub async fn handoff(self, id: Uuid) -> Result<HandoffDetail> {
        self.open_one(id, self.relay.handoff(id).await?).await
    }

    /// A page is empty only if it is the last.
    pub async fn notes(self, mut after: u64) -> Result<NotePage> {
        let mut page = self.relay.notes(after).await?;
        let Some(vault) = self.encrypted() else {
            return Ok(page);
        };
        loop {
            let was_last = page.notes.is_empty() || page.next <= after;
            page.notes = vault.open_notes(page.notes).await?;
            if was_last || !page.notes.is_empty() {
                return Ok(page);
            }
            after = page.next;
            page = self.relay.notes(after).await?;
        }
    }

    pub async fn run_journal(self, id: Uuid) -> Result<Journal> {
        match self.encrypted() {
            Some(vault) => Ok(vault.journal(id).await?.0),
            None => self.relay.run_journal(id).await,
        }
    }

    /// The relay's own summaries. They are good for finding runs, whose journals then decide.
    pub async fn unchecked_runs(self) -> Result<Runs> {
        self.relay.runs().await
    }

    pub async fn runs(self) -> Result<Runs> {
        let listed = self.unchecked_runs().await?;
        let Some(vault) = self.encrypted() else {
            return Ok(listed);
        };
        let mut runs = Vec::new();
        for summary in listed.runs {
            let journal = vault.journal(summary.id).await?.0;
            runs.extend(Run::replay(&journal.steps).map(|run| run.summary()));
        }
        Ok(Runs { runs })
    }
}

impl EncryptedVault<'_> {
    async fn open_notes(self, served: Vec<Note>) -> Result<Vec<Note>> {
        let revisions = served
            .iter()
            .flat_map(|note| note.conflicts.iter().chain([&note.current]));
        let keyring = self
            .keyring_for(Vec::from_iter(revisions.map(|it| it.body.as_str())))
            .await?;
        let mut opened = Vec::new();
        for mut note in served {
            for mut conflict in std::mem::take(&mut note.conflicts) {
                let outcome = keyring.open_revision(&note.name, &mut conflict);
                note.conflicts.extend(
                    self.checked("note", conflict.id, outcome)?
                        .map(|()| conflict),
                );
            }
            let outcome = keyring.open_revision(&note.name, &mut note.current);
            opened.extend(
                self.checked("note", note.current.id, outcome)?
                    .map(|()| note),
            );
        }
        Ok(opened)
    }

    /// The steps that members have signed, with their entries.
    pub(super) async fn journal(self, run: Uuid) -> Result<(Journal, Vec<SignedEntry>)> {
        let served = self.relay.run_journal(run).await?.steps;
        let keyring = self
            .keyring_for(Vec::from_iter(served.iter().map(|it| it.body.as_str())))
            .await?;
        let (mut steps, mut entries) = (Vec::new(), Vec::new());
        for mut step in served {
            let outcome = keyring.open_step(run, &steps, &mut step);
            if let Some(entry) = self.checked("step", step.id, outcome)? {
                entries.extend(entry);
                steps.push(step);
            }
        }
        Ok((Journal { steps }, entries))
    }

    /// What to fetch for a blob, and its key. Only the sealed entry that names it has them.
    pub async fn sealed_file(self, owner: BlobOwner, hash: &BlobHash) -> Result<SealedFile> {
        let names_it = |entry: &SignedEntry| entry.files.iter().any(|file| file.plain == *hash);
        let entry = match owner {
            BlobOwner::Entry(id) => Some(self.entry_with_files(id).await?),
            BlobOwner::Run(run) => {
                self.current().await?;
                let step = self.journal(run).await?.1.into_iter().find(names_it);
                // It could have signed that step afterwards, with its old keys.
                if let Some(step) = step.as_ref().filter(|it| it.signer.removed_in.is_some()) {
                    return Err(Failure::Local(format!(
                        "{} has been removed from {}, so its code is not fetched; open a new run.",
                        step.signer.name, self.vault
                    )));
                }
                step
            }
        };
        let mut files = entry.into_iter().flat_map(|entry| entry.files);
        files
            .find(|file| file.plain == *hash)
            .ok_or_else(|| Failure::Local("No signed entry names that file.".into()))
    }

    async fn entry_with_files(self, id: Uuid) -> Result<SignedEntry> {
        let body = match self.relay.entry(id).await {
            // A task outlasts its entry.
            Err(missing) if missing.code() == Some(Code::NotFound) => {
                self.relay.task(id).await.or(Err(missing))?.text
            }
            entry => entry?.sent.body.clone(),
        };
        if body == MARKER {
            return Err(Failure::Local(
                "That entry was redacted, and its files are gone.".into(),
            ));
        }
        let keyring = self.keyring_for([body.as_str()]).await?;
        let opened = keyring.open_body(&body);
        self.required(
            "entry",
            id,
            opened.and_then(|it| Some(it).filter(|it| it.id == id).ok_or(Flaw::Altered)),
        )
    }
}
