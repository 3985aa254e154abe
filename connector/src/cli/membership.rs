//! `hive join`, `link` and `unlink`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context as _, Result};
use clap::{Args, builder::FalseyValueParser};
use hive_protocol::{
    encryption::VaultKey,
    names::{MachineName, VaultName},
    time::parse_duration,
};
use serde_json::json;

use super::{
    connection,
    context::{Context, print},
};
use crate::{
    enrol::{
        self, JoinOptions, Joined,
        keys::{self, Access},
        link::LinkOptions,
    },
    home::{
        config::{self, Config, Guard, Knowledge, Radar, Share},
        vault_id::VaultId,
    },
    leanctx::Adapter,
    platform::{checkout::Checkout, files::read_text},
    workstation::{VaultChoice, Workstation},
};

#[derive(Args)]
#[command(after_help = "Example:\n  hive join https://10.0.0.5:7878 hive_invite_... --name laptop")]
pub struct Join {
    #[command(flatten)]
    enrolment: Enrolment,
    /// Encrypt the vault, so that the relay can neither read nor forge its entries. Only its first
    /// machine can
    #[arg(long)]
    encrypt: bool,
}

#[derive(Args)]
pub struct Enrolment {
    /// The relay's address
    url: String,
    /// The invite code, from `hive-relay invite` or, for an encrypted vault, `hive invite`
    code: String,
    /// This machine's name [default: its host name]
    #[arg(long, env = "HIVE_NAME")]
    name: Option<MachineName>,
    /// Accept an unencrypted address that is not on this machine
    #[arg(long, env = "HIVE_ALLOW_HTTP", value_parser = FalseyValueParser::new())]
    allow_http: bool,
    /// Also trust this private certificate authority (PEM)
    #[arg(long, env = "HIVE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Enrol afresh: for a copy of another machine, or a move to another relay
    #[arg(long)]
    new_identity: bool,
    #[command(flatten)]
    sharing: Sharing,
}

#[derive(Args)]
pub struct Sharing {
    /// Which entries of the local bus leave [default: all]
    #[arg(long, env = "HIVE_SHARE")]
    share: Option<Share>,
    /// Also share messages that the hooks mirror from an agent's host
    #[arg(
        long,
        env = "HIVE_SHARE_MIRRORED",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true",
        value_parser = FalseyValueParser::new(),
        value_name = "BOOL",
    )]
    share_mirrored: Option<bool>,
    /// Whether the conflict radar runs [default for a new link: on]
    #[arg(long, env = "HIVE_RADAR", ignore_case = true)]
    radar: Option<Radar>,
    /// What happens when an agent edits a path that another has leased [default: warn]
    #[arg(long, env = "HIVE_GUARD", ignore_case = true)]
    guard: Option<Guard>,
    /// Whether LeanCTX's diaries and shared knowledge cross machines [default: off]
    #[arg(long, env = "HIVE_KNOWLEDGE", ignore_case = true)]
    knowledge: Option<Knowledge>,
    /// Also deliver entries from this long ago
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    since: Option<Duration>,
}

impl Sharing {
    fn link_options(&self, workstation: &Workstation) -> LinkOptions {
        let mut adapter = Adapter::new(workstation);
        let links = &workstation.config.links;
        // A checkout that has moved takes its link's choice along.
        let may_share_knowledge = self.knowledge == Some(Knowledge::On)
            || links.iter().any(config::Link::shares_knowledge);
        LinkOptions {
            share: self.share,
            share_mirrored: self.share_mirrored,
            radar: self.radar,
            guard: self.guard,
            knowledge: self.knowledge,
            memory: may_share_knowledge.then(|| adapter.memory.present_items()),
            bus: adapter.posts_on_bus(),
        }
    }
}

#[derive(Args)]
#[command(after_help = "Example:\n  hive link payments ~/src/payments --share addressed")]
pub struct Link {
    vault: VaultName,
    /// [default: the current folder]
    path: Option<PathBuf>,
    #[command(flatten)]
    sharing: Sharing,
}

#[derive(Args)]
pub struct Unlink {
    /// [default: the current folder]
    path: Option<PathBuf>,
}

pub async fn join(context: &Context, Join { enrolment, encrypt }: Join) -> Result<()> {
    enrol_with(
        context,
        enrolment,
        if encrypt {
            Access::Encrypt
        } else {
            Access::Invite
        },
    )
    .await
}

/// A key in the invite's code takes the place of `access`.
pub async fn enrol_with(context: &Context, options: Enrolment, access: Access) -> Result<()> {
    let Enrolment {
        url,
        code,
        name,
        allow_http,
        ca_file,
        new_identity,
        sharing,
    } = options;
    let ca_pem = ca_file
        .map(|file| read_text(&file)?.with_context(|| format!("{} does not exist", file.display())))
        .transpose()?;
    let (code, key) = keys::parse_code(&code)?;
    let joining = JoinOptions {
        url,
        code,
        access: key.map_or(access, Access::Key),
        name,
        allow_http,
        ca_pem,
        new_identity,
        since: sharing.since,
        choice: context.choice.clone(),
        folder: context.folder(),
    };
    let Joined {
        workstation,
        vault,
        recovery_key,
    } = enrol::join(&context.home, joining).await?;
    // It is shown before anything else can fail.
    if let Some(key) = recovery_key.as_ref().filter(|_| !context.json) {
        print(&format!("{}\n", recovery_key_text(&vault, key)))?;
    }
    let is_encrypted = workstation.is_encrypted(&vault);

    let me = workstation.credentials(&vault)?;
    let folder = context.folder();
    let elsewhere = workstation
        .linked(&folder)
        .filter(|scope| scope.vault != vault);
    let is_checkout =
        Checkout::containing(&folder).is_some_and(|checkout| checkout.git_dir.is_some());
    let link = (is_checkout && elsewhere.is_none())
        .then(|| {
            enrol::link::link(
                &workstation,
                &vault,
                &folder,
                &sharing.link_options(&workstation),
            )
        })
        .transpose()?;
    // The name alone may mean another relay's vault.
    let is_shared_name = workstation
        .vaults()
        .iter()
        .any(|other| other.name() == vault.name() && *other != vault);
    let command = format!(
        "hive link {vault}{}",
        if is_shared_name {
            format!(" --relay {}", vault.relay().0)
        } else {
            String::new()
        }
    );
    let next = match (&link, elsewhere) {
        (Some(link), _) => format!(
            "Linked {}.\n{}\nTry: hive send 'hello'",
            link.path.display(),
            what_leaves(link)
        ),
        (_, Some(scope)) => {
            format!(
                "This checkout stays linked to {}. In {vault}'s checkout, run: {command}",
                scope.vault
            )
        }
        _ => format!("In the project's checkout, run: {command}"),
    };
    context.start_connector()?;
    let joined = json!({
        "machine": me.name, "machine_id": me.machine_id, "vault": vault.name(),
        "vaults": me.vaults.keys().collect::<Vec<_>>(), "link": link,
        "encrypted": is_encrypted, "recovery_key": recovery_key.map(|key| key.to_string()),
    });
    let encryption = if is_encrypted {
        " The vault is encrypted."
    } else {
        ""
    };
    context.show(
        &joined,
        format!("Joined {vault} as {}.{encryption}\n{next}", me.name),
    )?;
    connection::show_catch_up(context, &workstation, &vault).await
}

pub fn recovery_key_text(vault: &VaultId, key: &VaultKey) -> String {
    format!(
        "The recovery key of {vault} is shown only now. Keep it away from these machines, as in a \
         password manager:\n\n    {key}\n\nIt brings the vault back if every machine is lost. Whoever \
         has it and the relay's data can read the vault."
    )
}

pub async fn link(
    context: &Context,
    Link {
        vault,
        path,
        sharing,
    }: Link,
) -> Result<()> {
    let mut workstation = context.open()?;
    let folder = path.unwrap_or_else(|| context.folder());
    anyhow::ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let choice = VaultChoice {
        vault: Some(vault),
        ..context.choice.clone()
    };
    let vault = enrol::link::find_vault(&workstation, &choice, &folder).await?;
    enrol::link::prepare_link(&mut workstation, &vault, sharing.since).await?;
    // What was posted under the link as it stood is not the new one's to take or to drop.
    Adapter::new(&workstation).import_all(&workstation)?;
    let before = workstation.linked(&folder).and_then(|scope| scope.link);
    let link = enrol::link::link(
        &workstation,
        &vault,
        &folder,
        &sharing.link_options(&workstation),
    )?;
    context.start_connector()?;
    let moved = before
        .filter(|before| before.vault != vault)
        .map(|before| {
            format!(
                " It was linked to {0}; `hive link {0}` moves it back.",
                before.vault
            )
        })
        .unwrap_or_default();
    let text = format!(
        "Linked {} to {vault}.{moved}\n{}",
        link.path.display(),
        what_leaves(&link)
    );
    context.show(&link, text)?;
    connection::show_catch_up(context, &workstation, &vault).await
}

fn what_leaves(link: &config::Link) -> String {
    let command = format!("hive link {}", link.vault);
    let radar = match link.radar {
        Radar::On if link.git_dir.is_none() => {
            "The conflict radar needs a git repository, so it shares nothing from here.".into()
        }
        Radar::On => format!(
            "The conflict radar is on. For each worktree it shares the branch's name, the ids of \
             commits and files,\nthe paths and line numbers of changes (untracked files too), \
             keyed hashes of the changed lines, and\nwho made them. It never shares code. To turn \
             it off: {command} --radar off"
        ),
        Radar::Off => format!("The conflict radar is off. To turn it on: {command} --radar on"),
    };
    match link.knowledge {
        Some(Knowledge::On) => format!(
            "{radar}\nLeanCTX's diaries and shared knowledge cross machines, except what was \
             written here before this\nwas turned on. To turn it off: {command} --knowledge off"
        ),
        Some(Knowledge::Off) => {
            format!("{radar}\nLeanCTX's diaries and shared knowledge stay on this machine.")
        }
        None => radar,
    }
}

pub fn unlink(context: &Context, Unlink { path }: Unlink) -> Result<()> {
    let folder = std::path::absolute(path.unwrap_or_else(|| context.folder()))?;
    let link = Config::update(&context.home, |config| {
        let link = config
            .links
            .iter()
            .find(|link| link.path == folder)
            .or_else(|| Some(config.link_of(&folder)?.0))
            .cloned();
        config.links.retain(|other| Some(other) != link.as_ref());
        link.with_context(|| {
            format!(
                "{} is not linked; `hive status` lists the links",
                folder.display()
            )
        })
    })?;
    context.show(
        &link,
        format!("Unlinked {} from {}.", link.path.display(), link.vault),
    )
}
