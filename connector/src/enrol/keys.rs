//! Who holds an encrypted vault's key: joining, inviting, removing, and the recovery key.

use anyhow::{Context, Result, bail, ensure};
use hive_protocol::{
    Invalid,
    encryption::{
        Keyring, Secret, VaultKey,
        key_log::{Change, Holder, HolderKind, InviteTerms, KeyLog, Membership},
    },
    enrolment::InviteCode,
    problem::Code,
};

use crate::{
    encryption::{EncryptedVault, fetch_key_log},
    home::vault_id::VaultId,
    relay::{Failure, Remote, VaultRoutes},
    workstation::Workstation,
};

/// Each is a race that was lost to another member.
const MAX_ATTEMPTS: usize = 50;

/// What a joining machine brings.
pub enum Access {
    /// Only the relay's invite.
    Invite,
    /// The wish to be the first machine of an encrypted vault.
    Encrypt,
    /// An invite's key, or a recovery key.
    Key(VaultKey),
}

/// Parts the relay's invite from the key that a member has put after it.
pub fn parse_code(text: &str) -> Result<(InviteCode, Option<VaultKey>), Invalid> {
    match text
        .to_ascii_lowercase()
        .find(&format!(".{}", VaultKey::PREFIX))
    {
        Some(dot) => Ok((text[..dot].parse()?, Some(text[dot + 1..].parse()?))),
        None => Ok((text.parse()?, None)),
    }
}

/// Makes a machine that has just enrolled a holder of the vault's key. Returns the recovery key of
/// a vault that it has encrypted.
pub(super) async fn sign_in(
    workstation: &Workstation,
    remote: &Remote,
    vault: &VaultId,
    access: &Access,
    is_name_chosen: bool,
) -> Result<Option<VaultKey>> {
    let relay = remote.client()?.vault(vault.name());
    let keyrings = &workstation.keyrings;
    let encrypted = EncryptedVault::new(relay, vault, &workstation.store, keyrings);
    let me = HolderKind::Machine {
        id: remote.credentials.machine_id,
        name: remote.credentials.name.clone(),
    };
    let key = match access {
        Access::Key(key) => Some(key),
        _ => None,
    };
    let is_mine = |keyring: &Keyring| keyring.membership().is_some_and(|it| it.holder.kind == me);
    let is_member = match keyrings.get(vault).is_ok_and(|it| is_mine(&it)) {
        false => false,
        true => match encrypted.current().await {
            Err(Failure::Local(_)) if key.is_some() => false,
            current => {
                let keyring = current?.keyring;
                is_mine(&keyring)
                    && key.is_none_or(|key| keyring.log().hashes().contains(&key.record))
            }
        },
    };
    if !is_member {
        ensure!(
            !matches!(access, Access::Invite),
            "{vault} is encrypted, and this machine does not hold its key. Join with a code from a \
             member's `hive invite`, or pass --encrypt if the vault is new. If it is meant to be \
             plain now, run `hive leave` first"
        );
        let seed = keyrings.unconfirmed_seed(vault)?;
        let holder = Holder {
            kind: me,
            keys: seed.public_keys(),
        };
        let log = enter(relay, vault, &seed, &holder, key, is_name_chosen).await?;
        if log
            .find_current(&holder.keys.signing)
            .is_none_or(|it| it.holder != holder)
        {
            keyrings.forget_unconfirmed_seed(vault);
            bail!(
                "an earlier try at joining {vault} from here was undone; run this again, with a new invite"
            );
        }
        keyrings.begin(vault, &seed, &log)?;
    }
    match access {
        Access::Encrypt => Ok(Some(replace_recovery_key(encrypted).await?)),
        _ => Ok(None),
    }
}

/// Returns the key log once it has the holder. Without a `key`, the holder starts the log.
async fn enter(
    relay: VaultRoutes<'_>,
    vault: &VaultId,
    seed: &Secret,
    holder: &Holder,
    key: Option<&VaultKey>,
    is_name_chosen: bool,
) -> Result<KeyLog> {
    for _ in 0..MAX_ATTEMPTS {
        let (log, page) = fetch_key_log(relay, vault.name()).await?;
        let own = log.find(&holder.keys.signing);
        match key {
            Some(key) => ensure!(
                page.records.is_empty() && log.hashes().contains(&key.record),
                "not joined: the relay does not have the signed list of members that this key \
                 belongs to. The key may be mistyped or for another vault. After a restore of the \
                 relay, try again once a member has connected. Otherwise tell its operator"
            ),
            None => ensure!(
                page.length == 0 || own.is_some_and(|it| it.added_by == it.key()),
                "{vault} is encrypted already; join with a code from a member's `hive invite`, or \
                 use `hive vault recover`"
            ),
        }
        if own.is_some() {
            return Ok(log);
        }
        let signer = Keyring::new(key.map_or(seed, |key| &key.seed).clone(), log);
        if key.is_some() {
            check_admission(signer.membership(), holder, is_name_chosen)?;
        }
        let mut change = signer
            .log()
            .removal(|it| it.holder.clashes_with(holder), true);
        change
            .remove
            .retain(|key| signer.membership().is_none_or(|it| it.key() != *key));
        change.add.push(holder.clone());
        let log = signer.changed(change)?;
        match relay
            .append_key_log(&log.records()[signer.log().records().len()..])
            .await
        {
            Err(failure) if failure.code() == Some(Code::OutOfTurn) => {}
            outcome => return Ok(outcome.map(|()| log)?),
        }
    }
    bail!("the relay does not take this machine's signature; try again, and then tell its operator")
}

/// A relay must not be able to give a new machine a member's name, and so its private entries.
fn check_admission(
    admitter: Option<&Membership>,
    joiner: &Holder,
    is_name_chosen: bool,
) -> Result<()> {
    let admitter = admitter.context(
        "not joined: that key is mistyped, was used up or was withdrawn, as happens when a machine \
         that has seen it is removed. Ask a member for a new line from `hive invite`",
    )?;
    let name = joiner.machine().map(|(_, name)| name);
    if let HolderKind::Invite(terms) = &admitter.holder.kind {
        ensure!(
            is_name_chosen || terms.replaces.as_ref() == name,
            "not joined: the relay gave this machine a name that it did not ask for; tell its operator"
        );
    }
    Ok(())
}

/// Adds a holder with a new seed, in place of those that `is_replaced` picks.
async fn add_key(
    vault: EncryptedVault<'_>,
    kind: HolderKind,
    is_replaced: impl Fn(&Holder) -> bool,
) -> Result<VaultKey> {
    let seed = Secret::random();
    let holder = Holder {
        kind,
        keys: seed.public_keys(),
    };
    let change = |log: &KeyLog| match log.find(&holder.keys.signing) {
        Some(_) => Change::default(),
        None => Change {
            add: vec![holder.clone()],
            ..log.removal(|it| is_replaced(&it.holder), true)
        },
    };
    let keyring = vault.change(change).await?;
    let log = keyring.log();
    let added = log
        .find(&holder.keys.signing)
        .context("the key was not added")?;
    Ok(VaultKey {
        seed,
        record: log.hashes()[added.added_in],
    })
}

pub async fn invite(vault: EncryptedVault<'_>, terms: InviteTerms) -> Result<VaultKey> {
    let id = terms.id;
    let is_same = |it: &Holder| matches!(&it.kind, HolderKind::Invite(earlier) if earlier.id == id);
    add_key(vault, HolderKind::Invite(terms), is_same).await
}

pub async fn replace_recovery_key(vault: EncryptedVault<'_>) -> Result<VaultKey> {
    add_key(vault, HolderKind::Recovery, |it| {
        it.kind == HolderKind::Recovery
    })
    .await
}

/// Returns the holders that have gone: the one that was named, and the invites that it has seen.
pub async fn remove(vault: EncryptedVault<'_>, name_or_id: &str) -> Result<Vec<Membership>> {
    let wanted = name_or_id
        .trim()
        .trim_start_matches('@')
        .to_ascii_lowercase();
    let is_named = |it: &&Membership| match &it.holder.kind {
        HolderKind::Machine { name, .. } => name.as_str() == wanted,
        HolderKind::Invite(terms) => terms.id.to_string() == wanted,
        HolderKind::Recovery => false,
    };
    let before = vault.current().await?.keyring;
    // One that the relay has reported as ended may have left an invite for CI jobs open.
    let former = || {
        before
            .log()
            .former()
            .filter(is_named)
            .max_by_key(|it| it.added_in)
    };
    let named = before.log().current().iter().find(is_named).or_else(former);
    let named = named
        .context("the vault has no such machine or open invite; `hive vault members` lists them")?;
    ensure!(
        before.membership().is_none_or(|me| me.key() != named.key()),
        "that is this machine; run `hive leave`, and the others then change the key"
    );
    let after = vault
        .change(|log| log.removal(|it| it.key() == named.key(), false))
        .await?;
    let has_gone =
        |it: &&Membership| it.key() != named.key() && after.log().find_current(&it.key()).is_none();
    Ok([named]
        .into_iter()
        .chain(before.log().current().iter().filter(has_gone))
        .cloned()
        .collect())
}
