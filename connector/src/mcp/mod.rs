//! Hive's tools for any agent, over MCP on standard input and output.

mod agents;
mod tools;
mod transport;

use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, DiscoverResult,
        Implementation, InitializeRequestParams, InitializeResult, JsonObject, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError},
};
use tokio::sync::OnceCell;

use self::{agents::Agents, tools::Who};
use crate::{
    coordination::notes,
    setup::installed::{self, Part},
    store::recovery,
    worker::{
        agent::{self, AgentOptions},
        caller::Caller,
    },
};

const ROOTS_TIMEOUT: Duration = Duration::from_secs(2);
const HABITS: &str = "Check the inbox between tasks, lease files before editing shared ones, and \
    record decisions as notes.";

struct Server {
    agents: Arc<Agents>,
    caller: OnceLock<Caller>,
    instructions: OnceLock<String>,
    /// The host has another server of Hive's, so this one offers nothing.
    is_doubled: AtomicBool,
    has_asked_for_roots: OnceCell<()>,
}

/// It serves even where the machine has not joined or the folder is not linked; each call then says
/// what to do.
pub async fn serve(options: AgentOptions, folder: PathBuf) -> Result<()> {
    let agents = Arc::new(Agents::new(options, folder));
    let server = Server {
        agents: agents.clone(),
        caller: OnceLock::new(),
        instructions: OnceLock::new(),
        is_doubled: AtomicBool::new(false),
        has_asked_for_roots: OnceCell::new(),
    };
    match server.serve(transport::Stdio::open()).await {
        // A host that only wanted to know what the server is.
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        running => drop(running?.waiting().await?),
    }
    agents.finish()
}

impl Server {
    /// The first request says which host this is.
    fn meet(&self, client: Option<Implementation>, offers_roots: bool) -> &Caller {
        self.caller.get_or_init(|| {
            let caller = Caller::of_server(&client.map(|client| client.name).unwrap_or_default());
            if self.doubles_setup(&caller) {
                self.is_doubled.store(true, Ordering::Relaxed);
                return caller;
            }
            // A conversation keeps the first vault that it is seen in, so a guess must wait for the
            // client's roots.
            let is_placed = !offers_roots
                || caller.session.is_some()
                || self.agents.options.identity.id.is_some();
            let introduction = self.introduce(&caller, is_placed && self.has_one_agent(&caller));
            self.instructions.get_or_init(|| {
                introduction.unwrap_or_else(|error| match offers_roots {
                    true => format!("{} {HABITS}", agent::welcome(None)),
                    false => format!("Hive cannot be used here yet: {error:#}"),
                })
            });
            let agents = self.agents.clone();
            let server = caller.clone();
            tokio::task::spawn_blocking(move || agents.meet_opened_session(server));
            caller
        })
    }

    fn doubles_setup(&self, caller: &Caller) -> bool {
        let AgentOptions {
            home,
            is_from_plugin,
            ..
        } = &self.agents.options;
        caller.host.filter(|_| *is_from_plugin).is_some_and(|host| {
            installed::has_part(host, Part::Server, &self.agents.folder(), home).unwrap_or(false)
        })
    }

    fn has_one_agent(&self, caller: &Caller) -> bool {
        caller.has_process_to_itself() || self.agents.options.identity.id.is_some()
    }

    fn introduce(&self, caller: &Caller, is_agent_known: bool) -> Result<String> {
        let folder = self.agents.folder();
        let (workstation, scope) = self
            .agents
            .options
            .in_folder(&folder)
            .with_caller(caller.clone())
            .find_vault(&folder)?;
        let session = is_agent_known.then(|| {
            self.agents
                .begin_session(caller.clone(), Who::default(), &folder)
        });
        let parts = [agent::welcome(session.transpose()?.as_ref()), HABITS.into()];
        Ok(parts
            .into_iter()
            .chain(notes::digest(&workstation, &scope.vault)?)
            .collect::<Vec<_>>()
            .join("\n"))
    }

    #[expect(
        deprecated,
        reason = "hosts that start the server outside the project still say where it is this way"
    )]
    async fn ask_for_roots(&self, peer: &Peer<RoleServer>) {
        if peer
            .peer_info()
            .is_none_or(|client| client.capabilities.roots.is_none())
        {
            return;
        }
        if let Ok(Ok(answer)) = tokio::time::timeout(ROOTS_TIMEOUT, peer.list_roots()).await {
            let folder = |uri: &str| url::Url::parse(uri).ok()?.to_file_path().ok();
            self.agents.set_roots(
                answer
                    .roots
                    .iter()
                    .filter_map(|root| folder(&root.uri))
                    .collect(),
            );
        }
    }

    async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<String> {
        let caller = self.meet(context.client_info(), false).calling(
            tool,
            arguments.clone().into(),
            &context.meta,
        );
        self.has_asked_for_roots
            .get_or_init(|| self.ask_for_roots(&context.peer))
            .await;
        let declared = tools::declared_in(tool, &arguments)?;
        let folder = self.agents.folder();
        let session = self.agents.begin_session(caller, declared, &folder)?;
        let folder = session
            .scope
            .root
            .clone()
            .filter(|root| !folder.starts_with(root))
            .unwrap_or(folder);
        tools::call(tool, arguments, &session, &folder).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hive", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.instructions.get().cloned().unwrap_or_default())
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        self.meet(
            Some(request.client_info.clone()),
            request.capabilities.roots.is_some(),
        );
        context.peer.set_peer_info(request.clone());
        self.negotiate_initialize(&request)
    }

    async fn discover(
        &self,
        context: RequestContext<RoleServer>,
    ) -> Result<DiscoverResult, ErrorData> {
        self.meet(
            context.client_info(),
            context
                .client_capabilities()
                .is_some_and(|it| it.roots.is_some()),
        );
        Ok(DiscoverResult::from_server_info(
            self.supported_protocol_versions().into_owned(),
            self.get_info(),
        ))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        self.has_asked_for_roots
            .get_or_init(|| self.ask_for_roots(&context.peer))
            .await;
        if let Some(caller) = self
            .caller
            .get()
            .filter(|caller| self.has_one_agent(caller) && !self.is_doubled.load(Ordering::Relaxed))
        {
            // Each call says what is wrong, if anything is.
            self.agents
                .begin_session(caller.clone(), Who::default(), &self.agents.folder())
                .ok();
        }
    }

    async fn on_roots_list_changed(&self, context: NotificationContext<RoleServer>) {
        self.ask_for_roots(&context.peer).await;
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.meet(
            context.client_info(),
            context
                .client_capabilities()
                .is_some_and(|it| it.roots.is_some()),
        );
        let is_offering = !self.is_doubled.load(Ordering::Relaxed);
        Ok(ListToolsResult::with_all_items(if is_offering {
            tools::definitions()
        } else {
            Vec::new()
        }))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // A wait that the host has given up on must not go on to mark entries read.
        let call = self.call(
            &request.name,
            request.arguments.unwrap_or_default(),
            &context,
        );
        let outcome = context.ct.run_until_cancelled(call).await;
        let explain = |error| recovery::explain(&error, &self.agents.home());
        Ok(
            match outcome.ok_or_else(|| ErrorData::internal_error("cancelled", None))? {
                Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
                Err(error) => CallToolResult::error(vec![ContentBlock::text(explain(error))]),
            }
            .into(),
        )
    }
}
