//! `hive-relay serve`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use clap::{Args, builder::BoolishValueParser};
use hive_protocol::{admin::NewInvite, terminal::pluralize, time::parse_duration};
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{Common, database::Reached, invite, say};
use crate::{
    access::{Authenticator, LastSeen, audit::Actor, invites, keys},
    api, cluster_events,
    connectors::Connectors,
    embedded_postgres::Purpose,
    jobs,
    limits::Limits,
    live_epochs::LiveEpochs,
    log::LogService,
    platform,
    projections::Projections,
    server,
    state::{Relay, Settings},
    telemetry, tls,
};

const FIRST_VAULT: &str = "default";
const FIRST_INVITE_USES: u32 = 5;

#[derive(Args)]
pub struct Options {
    /// The address to listen on
    #[arg(
        long,
        env = "HIVE_LISTEN",
        default_value = "127.0.0.1:7878",
        value_name = "ADDRESS"
    )]
    listen: String,
    /// How long entries are kept
    #[arg(
        long,
        env = "HIVE_RETENTION",
        default_value = "90d",
        value_parser = parse_retention,
        value_name = "DURATION",
    )]
    retention: Duration,
    /// How much each vault's files and bundles may take
    #[arg(
        long,
        env = "HIVE_FILE_QUOTA",
        default_value = "2GiB",
        value_parser = parse_quota,
        value_name = "SIZE",
    )]
    file_quota: ByteSize,
    /// How long a machine may be silent before its tasks return to the queue
    #[arg(
        long,
        env = "HIVE_TASK_TIMEOUT",
        default_value = "2m",
        value_parser = parse_duration,
        value_name = "DURATION",
    )]
    task_timeout: Duration,
    /// Entries a second per machine; 0 is off
    #[arg(
        long,
        env = "HIVE_RATE_LIMIT",
        default_value_t = 5_000,
        value_name = "N"
    )]
    rate_limit: u32,
    /// Serve https with the relay's own certificate, whose fingerprint travels in invites
    #[arg(long, env = "HIVE_TLS_SELF_SIGNED", value_parser = BoolishValueParser::new())]
    tls_self_signed: bool,
    /// Serve https with this PEM certificate chain instead
    #[arg(long, env = "HIVE_TLS_CERT", requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, env = "HIVE_TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Take clients' addresses from X-Forwarded-For
    #[arg(long, env = "HIVE_BEHIND_PROXY", value_parser = BoolishValueParser::new())]
    behind_proxy: bool,
    /// Where to find connectors' archives to hand out [default: `connectors` in the data folder]
    #[arg(
        long,
        env = "HIVE_CONNECTORS_DIR",
        value_delimiter = ':',
        value_name = "FOLDER"
    )]
    connectors_dir: Vec<PathBuf>,
}

/// Elsewhere a bare number means seconds, but here a slip would erase the log.
fn parse_retention(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<u64>() {
        Ok(number @ 1..3_600) => Err(format!(
            "{number} could mean days or seconds, and older entries are removed for good; write \
             {number}d or {number}s"
        )),
        _ => parse_duration(text).map_err(|invalid| invalid.0),
    }
}

fn parse_quota(text: &str) -> Result<ByteSize, String> {
    let text = text.trim();
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    let quota = text.parse().ok().filter(|_| has_unit);
    quota.ok_or_else(|| "write a size with its unit, such as 500MB or 2GiB".into())
}

pub async fn run(common: &Common, options: Options) -> anyhow::Result<()> {
    ensure!(
        options.retention >= Duration::from_secs(1),
        "--retention would remove entries at once; to keep them for ever, pass 100y"
    );
    ensure!(
        options.task_timeout >= Duration::from_secs(5),
        "--task-timeout would take tasks from machines that are there; give at least 5s"
    );
    let shutdown = platform::shutdown_signal()?;
    // Bound first, so that a taken port is reported before a database is created.
    let listener = TcpListener::bind(&options.listen).await;
    let listener = listener.with_context(|| {
        format!(
            "cannot listen on {}; choose another address with --listen",
            options.listen
        )
    })?;
    let Some(database) = shutdown
        .run_until_cancelled(common.database(Purpose::Serve))
        .await
        .transpose()?
    else {
        return Ok(());
    };
    let served = serve(common, options, listener, &database, shutdown).await;
    database.close().await;
    served
}

async fn serve(
    common: &Common,
    options: Options,
    listener: TcpListener,
    reached: &Reached,
    shutdown: CancellationToken,
) -> anyhow::Result<()> {
    let pool = reached.database.open().await?;
    let tls = match options.tls_cert.as_ref().zip(options.tls_key.as_ref()) {
        Some((certificate, key)) => Some(tls::from_files(certificate, key)?),
        None if options.tls_self_signed => Some(tls::self_signed(&pool).await?),
        None => None,
    };
    let first_start = keys::ensure_key(&pool).await?;
    let address = listener.local_addr()?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let public_url = common.public_url.as_ref().map_or_else(
        || format!("{scheme}://{}", reachable(address)),
        |url| url.to_string(),
    );
    let id =
        sqlx::query_scalar("update relay set public_url = $1, pin_certificate = $2 returning id")
            .bind(public_url)
            .bind(options.tls_self_signed && options.tls_cert.is_none())
            .fetch_one(&pool)
            .await?;

    let settings = Settings {
        retention: options.retention,
        file_quota: options.file_quota,
        task_timeout: options.task_timeout,
        rate_limit: options.rate_limit,
        behind_proxy: options.behind_proxy,
    };
    let mut archive_folders = options.connectors_dir;
    if archive_folders.is_empty() {
        archive_folders.extend(common.data_dir().map(|folder| folder.join("connectors")));
    }
    let app = Arc::new(Relay {
        id,
        started: std::time::Instant::now(),
        authenticator: Authenticator::new(pool.clone()),
        log: LogService::new(pool.clone(), &Projections),
        live_epochs: LiveEpochs::new(pool.clone()),
        last_seen: LastSeen::default(),
        limits: Limits::new(settings.rate_limit),
        connectors: Connectors::new(archive_folders),
        metrics: telemetry::start_metrics()?,
        shutdown: shutdown.clone(),
        settings,
        pool,
    });
    let background = [
        tokio::spawn(cluster_events::run(app.clone())),
        tokio::spawn(jobs::run(app.clone())),
    ];
    tracing::info!(
        "using {}; entries are kept for {}",
        reached.database.describe(&app.pool).await?,
        in_words(options.retention)
    );
    tracing::info!("listening on {scheme}://{address}");
    if first_start && reached.private.is_some() {
        welcome(&app.pool).await?;
    }
    server::serve(listener, tls, api::router(app.clone()), shutdown).await;
    background.iter().for_each(tokio::task::JoinHandle::abort);
    tokio::time::timeout(Duration::from_secs(1), app.pool.close())
        .await
        .ok();
    tracing::info!("stopped");
    Ok(())
}

/// Spelt out, since `90m` may have been meant as months.
fn in_words(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let units = [(86_400, "day"), (3_600, "hour"), (60, "minute")];
    let (length, unit) = units
        .into_iter()
        .find(|(length, _)| seconds.is_multiple_of(*length) || seconds >= 10 * length)
        .unwrap_or((1, "second"));
    pluralize(seconds / length, unit, &format!("{unit}s"))
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

async fn welcome(pool: &PgPool) -> anyhow::Result<()> {
    let first = NewInvite {
        vault: FIRST_VAULT.parse()?,
        uses: Some(FIRST_INVITE_USES),
        expires_seconds: None,
        replace: None,
        ephemeral_seconds: None,
    };
    let invite = invites::create(
        pool,
        &Actor::relay(),
        &invites::InviteOrder {
            invite: first,
            person: None,
        },
        &invites::PublicAddress::load(pool, None).await?,
    )
    .await?;
    let text = format!(
        "\nTo join the vault \"{FIRST_VAULT}\", paste this in a checkout (it works \
         {FIRST_INVITE_USES} times, for 24 hours):\n\n{}\n\n{}\n\n\
         For another vault or more machines: hive-relay invite --vault NAME\n\
         To watch it in a browser: hive-relay dashboard\n",
        invite.invite.command,
        invite::install_advice(&invite)
    );
    say(&text).ok();
    Ok(())
}

/// Asks the relay that these options describe whether it is ready.
pub async fn probe(options: &Options) -> anyhow::Result<()> {
    let address = tokio::net::lookup_host(&options.listen)
        .await?
        .next()
        .context("--listen names no address")?;
    let scheme = if options.tls_self_signed || options.tls_cert.is_some() {
        "https"
    } else {
        "http"
    };
    // The probe sends nothing secret and stays on this machine, so any certificate will do.
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .timeout(Duration::from_secs(5))
        .build()?;
    let answer = client
        .get(format!("{scheme}://{}/readyz", reachable(address)))
        .send()
        .await;
    answer
        .and_then(reqwest::Response::error_for_status)
        .context(
            "the relay is not ready, and its log says why; or it was started with other --listen \
             or --tls options than this command has",
        )?;
    Ok(())
}
