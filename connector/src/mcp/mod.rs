//! Hive's tools for any agent, over MCP on standard input and output.

mod calls;
mod runs;
mod tools;

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};

use crate::{
    coordination::notes,
    home::{Home, bell::Bell},
    store::{
        recovery,
        workers::{self, Worker},
    },
    worker::{
        seat::{self, Seat},
        session::Session,
    },
};

struct Server {
    /// Changes when the agent declares a role.
    seat: Mutex<Seat>,
    home: Home,
    folder: PathBuf,
    instructions: String,
}

/// It serves even where the machine has not joined or the folder is not linked; each call then says what to do.
pub async fn serve(seat: Seat, folder: PathBuf) -> Result<()> {
    let session = || seat.take(seat.find(&folder)?);
    let instructions = session()
        .and_then(|session| introduce(&session))
        .unwrap_or_else(|error| format!("Hive cannot be used here yet: {error:#}"));
    let server =
        Server { seat: Mutex::new(seat.clone()), home: seat.home.clone(), folder: folder.clone(), instructions };
    server.serve(rmcp::transport::stdio()).await?.waiting().await?;
    // An agent with hooks goes on without its server.
    if let Some(session) = session().ok().filter(|session| !session.worker.hooked) {
        session.station.store.write(|db| workers::save(db, &Worker { finished: true, ..session.worker.clone() }))?;
        Bell::Work.ring(&seat.home);
    }
    Ok(())
}

fn introduce(session: &Session) -> Result<String> {
    let habits =
        "Check the inbox between tasks, lease files before editing shared ones, and record decisions as notes."
            .to_owned();
    let digest = notes::digest(&session.station, &session.scope.vault)?;
    Ok([seat::welcome(session), habits].into_iter().chain(digest).collect::<Vec<_>>().join("\n"))
}

impl Server {
    async fn call(&self, tool: &str, arguments: JsonObject) -> Result<String> {
        let seat = {
            let mut seat = self.seat.lock().unwrap_or_else(PoisonError::into_inner);
            let declared = |name: &str| arguments.get(name)?.as_str().filter(|_| tool == "who").map(str::to_owned);
            seat.identity.role = declared("role").or(seat.identity.role.take());
            seat.identity.status = declared("status");
            seat.clone()
        };
        let session = seat.take(seat.find(&self.folder)?)?;
        match tool {
            "run" => runs::call(&session, arguments).await,
            _ => calls::call(&session, &self.folder, tool, arguments).await,
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hive", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all().into_iter().chain(runs::tools()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // A wait that the host has given up on must not go on to mark entries read.
        let outcome =
            context.ct.run_until_cancelled(self.call(&request.name, request.arguments.unwrap_or_default())).await;
        Ok(match outcome.ok_or_else(|| ErrorData::internal_error("cancelled", None))? {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(recovery::explain(&error, &self.home))]),
        }
        .into())
    }
}
