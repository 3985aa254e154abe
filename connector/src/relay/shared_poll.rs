//! Carries the waiting reads of all of a relay's vaults in one request, so that a machine holds one
//! connection however many vaults it has.

use std::time::Duration;

use hive_protocol::{limits, log::VaultRead, raw::RawPage};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, timeout_at},
};

use super::{client::Client, failure::Failure};

/// How long the next request is held back for the vaults that have just been answered. One that
/// comes later has the request made again, which costs a new connection.
const RETURN_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct SharedPoll(mpsc::UnboundedSender<WaitingRead>);

/// Nothing is read unless this [runs](Self::run).
pub struct Poller {
    reads: mpsc::UnboundedReceiver<WaitingRead>,
    vaults: usize,
}

struct WaitingRead {
    read: VaultRead,
    deadline: Instant,
    reply: oneshot::Sender<Result<RawPage, Failure>>,
}

impl SharedPoll {
    /// `None` if a request for each vault is no worse, or is the only way.
    pub fn new(vaults: usize) -> Option<(Self, Poller)> {
        let (sender, reads) = mpsc::unbounded_channel();
        (2..=limits::VAULTS_PER_READ)
            .contains(&vaults)
            .then_some((Self(sender), Poller { reads, vaults }))
    }

    /// A vault has one read at a time.
    pub async fn read(&self, read: VaultRead) -> Result<RawPage, Failure> {
        let (reply, answer) = oneshot::channel();
        let deadline = Instant::now() + Duration::from_secs(read.query.wait.unwrap_or(0));
        let waiting = WaitingRead {
            read,
            deadline,
            reply,
        };
        self.0.send(waiting).ok();
        let stopped = |_| Err(Failure::Local("The connector is stopping.".into()));
        answer.await.unwrap_or_else(stopped)
    }
}

impl WaitingRead {
    fn for_time_left(&self) -> VaultRead {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let mut read = self.read.clone();
        read.query.wait = Some(left.as_secs_f64().round() as u64);
        read
    }
}

impl Poller {
    pub async fn run(mut self, client: &Client) {
        // Those that have waited longest come first, so a busy vault cannot keep out another.
        let mut waiting: Vec<WaitingRead> = Vec::new();
        let mut expected = 0;
        loop {
            let deadline = Instant::now() + RETURN_TIMEOUT;
            while waiting.len() < expected
                && let Ok(Some(read)) = timeout_at(deadline, self.reads.recv()).await
            {
                waiting.push(read);
            }
            expected = waiting.len();
            let reads = waiting.iter().map(WaitingRead::for_time_left).collect();
            tokio::select! {
                biased;
                read = self.reads.recv() => match read {
                    Some(read) => {
                        waiting.push(read);
                        expected = self.vaults;
                    }
                    None => return,
                },
                answer = client.read_vaults(reads), if !waiting.is_empty() => match answer {
                    Ok(pages) => {
                        for (vault, page) in pages {
                            let served = waiting.extract_if(.., |it| it.read.vault == vault).next();
                            served.map(|it| it.reply.send(page));
                        }
                    }
                    Err(failure) => {
                        for failed in waiting.drain(..) {
                            failed.reply.send(Err(failure.clone())).ok();
                        }
                    }
                },
            }
        }
    }
}
