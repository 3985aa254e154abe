//! The relay's routes, one typed method each. No other file knows a path.

use std::time::Duration;

use hive_protocol::{
    self,
    access::{Access, EpochQuery, KnownRevocations},
    admin::{SignInLink, Vaults},
    blob::{BlobHash, DownloadQuery, UploadProgress, UploadQuery},
    capability,
    encryption::{
        api::{InviteQuery, KeyLogPage, KeyLogQuery, NewRecords},
        key_log::{InviteTerms, Record},
    },
    enrolment::InviteCode,
    friction::{Format, FrictionAccepted, FrictionQuery, FrictionReport, FrictionTable},
    insight::{Insight, Score},
    lease::{Lease, LeaseRequest, Leases, LeasesRequest},
    log::{AppendResponse, ReadQuery, Reads, VaultRead},
    names::VaultName,
    note::NotePage,
    presence::{DetailedReport, DetailedRoster, PresenceReceipt, Roster},
    problem::Problem,
    raw::{LogEntry, RawEntry, RawPage},
    receipt::{ReadReport, Receipts},
    redaction::Redactions,
    run::{Journal, Runs},
    senders::{SenderQuery, Senders},
    task::{
        HandoffDetail, HandoffDetails, HealingReport, NextRequest, NextTask, Task, TaskQuery, Tasks,
    },
    worktree::{WorktreePage, WorktreeQuery, WorktreeReceipt},
};
use reqwest::{Method, RequestBuilder, Response, header::CONTENT_TYPE};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};
use uuid::Uuid;

use super::{
    client::{Client, LONG_TIMEOUT},
    failure::Failure,
    transport::{MAX_RESPONSE_BYTES, Transport},
};

type Result<T> = std::result::Result<T, Failure>;

impl Client {
    pub async fn vaults(&self, timeout: Duration) -> Result<Vaults> {
        self.json(timeout, Method::GET, "v1/vaults", |request| request)
            .await
    }

    pub async fn retire_machine(&self) -> Result<()> {
        self.json(
            LONG_TIMEOUT,
            Method::DELETE,
            "v1/machines/self",
            |request| request,
        )
        .await
    }

    /// With the token alone, the browser's session would end when the token does, within 15
    /// minutes.
    pub async fn sign_in_link(&self, secret: &str) -> Result<SignInLink> {
        // Asked first, so that the secret never goes to a different relay.
        self.transport.within(LONG_TIMEOUT).health().await?;
        let body = json!({"secret": secret});
        self.json(LONG_TIMEOUT, Method::POST, "v1/sign-in-links", |request| {
            request.json(&body)
        })
        .await
    }

    /// Returns once one of the reads has a result, with all that have.
    pub(super) async fn read_vaults(
        &self,
        reads: Vec<VaultRead>,
    ) -> Result<Vec<(VaultName, Result<RawPage>)>> {
        #[derive(serde::Deserialize)]
        struct Answer {
            results: Vec<RawResult>,
        }
        #[derive(serde::Deserialize)]
        struct RawResult {
            vault: VaultName,
            page: Option<RawPage>,
            problem: Option<Box<Problem>>,
        }
        let body = Reads { reads };
        let answer = self.json(Duration::MAX, Method::POST, "v1/reads", |request| {
            request.json(&body)
        });
        let Answer { results } = answer.await?;
        let outcome = |page: Option<RawPage>, problem| match problem {
            Some(problem) => Err(Failure::Refused {
                problem,
                retry_after: None,
            }),
            None => page.ok_or_else(|| self.transport.unreachable("its answer has no page")),
        };
        let results = results.into_iter();
        Ok(Vec::from_iter(
            results.map(|it| (it.vault, outcome(it.page, it.problem))),
        ))
    }

    pub fn vault<'a>(&'a self, name: &'a VaultName) -> VaultRoutes<'a> {
        VaultRoutes {
            client: self,
            name,
            timeout: LONG_TIMEOUT,
        }
    }
}

/// What a blob belongs to, which decides who may fetch it.
#[derive(Clone, Copy)]
pub enum BlobOwner {
    Entry(Uuid),
    Run(Uuid),
}

impl BlobOwner {
    fn route(self, hash: &BlobHash) -> String {
        match self {
            Self::Entry(id) => format!("entries/{id}/blobs/{hash}"),
            Self::Run(id) => format!("runs/{id}/bundles/{hash}"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct VaultRoutes<'a> {
    client: &'a Client,
    name: &'a VaultName,
    timeout: Duration,
}

impl VaultRoutes<'_> {
    /// Gives up after this long without progress.
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// For work that nobody is waiting on. A link that has gone silent still ends it.
    pub fn without_timeout(self) -> Self {
        self.within(Duration::MAX)
    }

    /// Fails, saying to upgrade the relay, if it lacks a capability.
    pub async fn require(self, capability: &str) -> Result<()> {
        self.client.require(self.timeout, capability).await
    }

    pub async fn has(self, capability: &str) -> Result<bool> {
        self.client.has(self.timeout, capability).await
    }

    /// As much as the link has lately carried in a few seconds.
    pub fn bytes_at_a_time(self) -> usize {
        self.client.transport.pace.bytes_at_a_time()
    }

    pub async fn append(
        self,
        entries: &[&RawEntry],
        witness: Option<&str>,
    ) -> Result<AppendResponse> {
        let entries = entries
            .iter()
            .map(|entry| entry.json())
            .collect::<Vec<_>>()
            .join(",");
        let body = format!(r#"{{"entries":[{entries}],"witness":{}}}"#, json!(witness));
        self.call(Method::POST, "entries", |request| {
            request
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone())
        })
        .await
    }

    pub async fn read(self, query: &ReadQuery) -> Result<RawPage> {
        self.get("entries", query).await
    }

    /// As [`Self::read`]. The page says what the vault's epochs are, and comes early if they are
    /// not the ones given.
    pub async fn read_in_epochs(self, query: &ReadQuery, epochs: EpochQuery) -> Result<RawPage> {
        self.call(Method::GET, "entries", |request| {
            request.query(query).query(&epochs)
        })
        .await
    }

    pub async fn exchange_access(self, known: &KnownRevocations) -> Result<Access> {
        self.send(Method::POST, "access", known).await
    }

    pub async fn end_membership(self) -> Result<()> {
        self.call(Method::DELETE, "membership", |request| request)
            .await
    }

    pub async fn key_log(self, query: &KeyLogQuery) -> Result<KeyLogPage> {
        self.send(Method::POST, "key-log/query", query).await
    }

    pub async fn append_key_log(self, records: &[Record]) -> Result<()> {
        let new = NewRecords {
            records: records.into(),
        };
        self.send(Method::POST, "key-log", &new).await
    }

    pub async fn invite_terms(self, code: &InviteCode) -> Result<InviteTerms> {
        let query = InviteQuery {
            invite: code.to_string(),
        };
        self.send(Method::POST, "invites/query", &query).await
    }

    pub async fn entry(self, id: Uuid) -> Result<LogEntry> {
        let json: Box<RawValue> = self.get(&format!("entries/{id}"), &()).await?;
        LogEntry::parse(json.get()).map_err(|_| {
            Failure::Local("This version cannot read that entry; upgrade hive.".into())
        })
    }

    /// The entries that wait for this machine's people.
    pub async fn questions(self) -> Result<Vec<Box<RawValue>>> {
        #[derive(serde::Deserialize)]
        struct Waiting {
            entries: Vec<Box<RawValue>>,
        }
        Ok(self.get::<Waiting>("questions", &()).await?.entries)
    }

    pub async fn receipts(self, id: Uuid) -> Result<Receipts> {
        self.get(&format!("entries/{id}/receipts"), &()).await
    }

    pub async fn report_reads(self, report: &ReadReport) -> Result<()> {
        self.send(Method::PUT, "receipts", report).await
    }

    pub async fn senders(self, ids: &[Uuid]) -> Result<Senders> {
        let ids = Vec::from_iter(ids.iter().map(Uuid::to_string)).join(",");
        self.get("senders", &SenderQuery { ids }).await
    }

    pub async fn repeat_redactions(self, known: &Redactions) -> Result<()> {
        self.send(Method::PUT, "redactions", known).await
    }

    pub async fn roster(self) -> Result<Roster> {
        self.get("workers", &()).await
    }

    pub async fn detailed_roster(self) -> Result<DetailedRoster> {
        self.get("workers", &()).await
    }

    pub async fn report_presence(self, report: &DetailedReport) -> Result<PresenceReceipt> {
        self.send(Method::PUT, "workers", report).await
    }

    pub async fn worktrees(self, after: Option<i64>) -> Result<WorktreePage> {
        self.get("worktrees", &WorktreeQuery { after }).await
    }

    pub async fn replace_worktree(self, id: Uuid, summary: &RawValue) -> Result<WorktreeReceipt> {
        self.send(Method::PUT, &format!("worktrees/{id}"), &summary)
            .await
    }

    pub async fn remove_worktree(self, id: Uuid) -> Result<()> {
        self.call(Method::DELETE, &format!("worktrees/{id}"), |request| {
            request
        })
        .await
    }

    pub async fn leases(self) -> Result<Leases> {
        self.get("leases", &()).await
    }

    pub async fn acquire_lease(self, request: &LeaseRequest, id: Uuid) -> Result<Lease> {
        self.send(
            Method::POST,
            &format!("leases/acquire?request={id}"),
            request,
        )
        .await
    }

    pub async fn acquire_leases(self, request: &LeasesRequest, id: Uuid) -> Result<Leases> {
        self.require(capability::ACQUIRE_ALL).await?;
        self.send(
            Method::POST,
            &format!("leases/acquire-all?request={id}"),
            request,
        )
        .await
    }

    pub async fn withdraw_lease_request(self, id: Uuid) -> Result<()> {
        self.call(
            Method::DELETE,
            &format!("leases/requests/{id}"),
            |request| request,
        )
        .await
    }

    pub async fn renew_lease(self, request: &LeaseRequest) -> Result<Lease> {
        self.send(Method::POST, "leases/renew", request).await
    }

    pub async fn release_lease(self, request: &LeaseRequest) -> Result<()> {
        self.send(Method::POST, "leases/release", request).await
    }

    pub async fn force_release(self, request: &LeaseRequest) -> Result<Leases> {
        self.require(capability::FORCE_RELEASE).await?;
        self.send(Method::POST, "leases/force-release", request)
            .await
    }

    pub async fn handoffs(self) -> Result<HandoffDetails> {
        self.get("handoffs", &()).await
    }

    pub async fn handoff(self, id: Uuid) -> Result<HandoffDetail> {
        self.get(&format!("handoffs/{id}"), &()).await
    }

    pub async fn tasks(self, query: &TaskQuery) -> Result<Tasks> {
        self.get("tasks", query).await
    }

    pub async fn task(self, id: Uuid) -> Result<Task> {
        self.get(&format!("tasks/{id}"), &()).await
    }

    pub async fn reserve_task(self, request: &NextRequest) -> Result<NextTask> {
        self.send(Method::POST, "tasks/next", request).await
    }

    pub async fn report_healing(self, report: &HealingReport) -> Result<()> {
        self.send(Method::PUT, "healing", report).await
    }

    pub async fn notes(self, after: u64) -> Result<NotePage> {
        self.get("notes", &[("after", after)]).await
    }

    pub async fn runs(self) -> Result<Runs> {
        self.get("runs", &()).await
    }

    pub async fn run_journal(self, id: Uuid) -> Result<Journal> {
        self.get(&format!("runs/{id}/journal"), &()).await
    }

    /// `None` once the relay has all of it.
    pub async fn upload_part(
        self,
        owner: BlobOwner,
        hash: &BlobHash,
        query: UploadQuery,
        part: &[u8],
    ) -> Result<Option<UploadProgress>> {
        self.call(Method::PUT, &owner.route(hash), |request| {
            request.query(&query).body(part.to_vec())
        })
        .await
    }

    /// Passes each piece from `offset` on to `keep`, as it comes.
    pub async fn download_blob(
        self,
        owner: BlobOwner,
        hash: &BlobHash,
        offset: u64,
        keep: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let query = DownloadQuery {
            offset: Some(offset),
        };
        let (transport, response) = self.begin_download(&owner.route(hash), &query).await?;
        transport.read_body(response, keep).await
    }

    pub async fn report_friction(self, report: &FrictionReport) -> Result<FrictionAccepted> {
        self.send(Method::PUT, "friction", report).await
    }

    pub async fn friction(self, query: &FrictionQuery) -> Result<FrictionTable> {
        self.get("friction", query).await
    }

    pub async fn friction_csv(self, query: FrictionQuery) -> Result<String> {
        let query = FrictionQuery {
            format: Some(Format::Csv),
            ..query
        };
        let (transport, response) = self.begin_download("friction", &query).await?;
        let csv = transport.bytes(response, 4 * MAX_RESPONSE_BYTES).await?;
        Ok(String::from_utf8_lossy(&csv).into())
    }

    pub async fn friction_summary(self, query: &FrictionQuery) -> Result<Insight> {
        let insight: Insight = self.get("friction/summary", query).await?;
        // An older relay gives no score.
        Ok(Insight {
            score: Score::of(&insight.summary),
            ..insight
        })
    }

    fn path(self, route: &str) -> String {
        format!("v1/vaults/{}/{route}", self.name)
    }

    async fn call<T: DeserializeOwned>(
        self,
        method: Method,
        route: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        let path = self.path(route);
        let answer = self.client.json(self.timeout, method, &path, build);
        answer.await.map_err(|failure| failure.in_vault(self.name))
    }

    async fn get<T: DeserializeOwned>(self, route: &str, query: &impl Serialize) -> Result<T> {
        self.call(Method::GET, route, |request| request.query(query))
            .await
    }

    async fn send<T: DeserializeOwned>(
        self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.call(method, route, |request| request.json(body)).await
    }

    async fn begin_download(
        self,
        route: &str,
        query: &impl Serialize,
    ) -> Result<(Transport, Response)> {
        let transport = self.client.transport.within(self.timeout);
        let response = self
            .client
            .send(&transport, Method::GET, &self.path(route), |request| {
                request.query(query)
            })
            .await?;
        Ok((transport, response))
    }
}
