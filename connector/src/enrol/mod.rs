//! Joining a relay, and leaving it.

mod identity_change;
pub mod keys;
pub mod leave;
pub mod link;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use hive_protocol::{
    capability,
    encryption::{
        VaultKey,
        api::{EnrolRequestDetail, EnrolmentDetail},
    },
    enrolment::{EnrolRequest, InviteCode},
    log::ReadQuery,
    names::MachineName,
    problem::Code,
    time::delta,
};
use url::Url;
use uuid::Uuid;

use self::keys::Access;
use crate::{
    home::{
        Home, control,
        credentials::{self, Credentials, Endpoint},
        vault_id::{RelayNumber, VaultId},
    },
    platform::machine,
    relay::{
        Failure, Remote, Transport,
        token::{self, Purpose},
    },
    store::{Db, clock, vaults},
    workstation::{VaultChoice, Workstation},
};

/// Holds a new secret until the relay has answered, so that a lost answer does not cost the invite.
const UNCONFIRMED_SECRET: &str = "unconfirmed-secret.json";
const RESERVED_NUMBERS: &str = "reserved_relay_numbers";

pub struct JoinOptions {
    pub url: String,
    pub code: InviteCode,
    pub access: Access,
    pub name: Option<MachineName>,
    pub allow_http: bool,
    pub ca_pem: Option<String>,
    pub new_identity: bool,
    pub since: Option<Duration>,
    pub choice: VaultChoice,
    /// Where the command was run.
    pub folder: PathBuf,
}

pub struct Joined {
    pub workstation: Workstation,
    pub vault: VaultId,
    /// The only copy, if the join has encrypted the vault.
    pub recovery_key: Option<VaultKey>,
}

pub async fn join(home: &Home, joining: JoinOptions) -> Result<Joined> {
    let url = relay_url(&joining.url, joining.allow_http)?;
    // Opened first, so that state which cannot be used does not cost the invite.
    let workstation = Workstation::open_to_join(home, Purpose::Command)?;
    let known = workstation
        .remotes
        .iter()
        .map(|remote| &remote.credentials.relay);
    let known_ca = known
        .filter(|it| it.ca_pem.is_some())
        .max_by_key(|it| it.url == url)
        .and_then(|it| it.ca_pem.clone());
    let relay = Endpoint {
        url,
        fingerprint: joining.code.fingerprint.clone(),
        ca_pem: joining.ca_pem.clone().or(known_ca),
    };
    let transport = Transport::new(&relay, None, workstation.config.poll())?;
    let relay_id = transport.health().await?.relay_id;
    // An older relay would enrol the machine in a plain vault.
    ensure!(
        matches!(joining.access, Access::Invite)
            || transport.capabilities().await?.has(capability::ENCRYPTION),
        "the relay is too old for encrypted vaults; upgrade hive-relay"
    );
    let number = relay_number(&workstation, &joining, &relay.url, relay_id)?;
    let existing = workstation
        .remote(number)
        .ok()
        .map(|remote| remote.credentials.clone());
    let kept = existing.as_ref().filter(|_| !joining.new_identity);
    let relay_home = home.of_relay(number);
    let host_name = || MachineName::nearest(&machine::host_name());
    let name = joining
        .name
        .clone()
        .or_else(|| {
            Some(
                existing
                    .as_ref()
                    .or(workstation.remotes.first().map(|it| &it.credentials))?
                    .name
                    .clone(),
            )
        })
        .unwrap_or_else(host_name);
    let enrol = async |secret: String| -> Result<(EnrolmentDetail, String), Failure> {
        let same = kept.filter(|kept| kept.secret == secret);
        let request = EnrolRequestDetail {
            request: EnrolRequest {
                invite: joining.code.to_string(),
                name: Some(name.clone()),
                secret: Some(secret.clone()),
            },
            encrypt: matches!(joining.access, Access::Encrypt),
            has_key: matches!(joining.access, Access::Key(_)),
            encrypted_vaults: same
                .iter()
                .flat_map(|it| it.encrypted_vaults.clone())
                .collect(),
        };
        Ok((transport.enrol(&request).await?, secret))
    };
    // The same secret adds a vault, and also wins the same identity back from a restored relay.
    let (
        EnrolmentDetail {
            enrolment,
            encrypted_vaults,
        },
        secret,
    ) = match enrol(kept.map_or_else(|| new_secret(&relay_home), |kept| Ok(kept.secret.clone()))?)
        .await
    {
        Err(failure) if failure.code() == Some(Code::MachineRevoked) => {
            std::fs::remove_file(relay_home.path(UNCONFIRMED_SECRET)).ok();
            enrol(new_secret(&relay_home)?).await?
        }
        outcome => outcome?,
    };

    let same_machine = existing
        .as_ref()
        .filter(|old| old.machine_id == enrolment.machine_id && old.relay_id == relay_id);
    let mut vaults = enrolment.starts_at.clone();
    // Whoever joins with encryption does not take the relay's word that another vault is plain.
    if !matches!(joining.access, Access::Invite) {
        vaults.retain(|name, _| *name == enrolment.vault || encrypted_vaults.contains(name));
    }
    vaults.extend(
        same_machine
            .map(|old| old.vaults.clone())
            .unwrap_or_default(),
    );
    let vault = VaultId::new(enrolment.vault.clone(), number);
    // The relay's word can add to these, but never take one away.
    let known = existing.iter().flat_map(|old| old.encrypted_vaults.clone());
    let chosen = (!matches!(joining.access, Access::Invite)).then(|| vault.name().clone());
    let credentials = Credentials {
        encrypted_vaults: known.chain(encrypted_vaults).chain(chosen).collect(),
        format: credentials::FORMAT,
        relay,
        relay_id,
        machine_id: enrolment.machine_id,
        name: enrolment.name,
        secret,
        vaults,
    };
    if existing
        .as_ref()
        .is_some_and(|old| old.secret != credentials.secret)
    {
        control::stop(home)?;
    }
    if existing
        .as_ref()
        .is_none_or(|old| old.secret != credentials.secret)
    {
        token::forget(&relay_home);
    }
    let mut recovery_key = None;
    if credentials.encrypted_vaults.contains(vault.name()) {
        let remote = Remote::new(
            home,
            number,
            credentials.clone(),
            Purpose::Command,
            workstation.config.poll(),
        );
        let is_name_chosen =
            credentials.name == name || kept.is_some_and(|it| it.name == credentials.name);
        recovery_key = keys::sign_in(
            &workstation,
            &remote,
            &vault,
            &joining.access,
            is_name_chosen,
        )
        .await?;
    }
    match same_machine {
        Some(_) => credentials.save(home, number)?,
        None => {
            identity_change::adopt_identity(
                workstation,
                number,
                credentials,
                &enrolment.vault,
                &joining.folder,
            )
            .await?
        }
    }
    std::fs::remove_file(relay_home.path(UNCONFIRMED_SECRET)).ok();
    let mut workstation = Workstation::open(home, Purpose::Command)?;
    match joining.since.zip(enrolment.starts_at.get(vault.name())) {
        Some((since, start)) => {
            link::deliver_from(&mut workstation, &vault, *start - delta(since))?
        }
        None => take_first_cursor(&workstation, &vault).await?,
    }
    Ok(Joined {
        workstation,
        vault,
        recovery_key,
    })
}

/// Which of this machine's relays the join is for: one that it has, one that it moves from, or a
/// further one.
fn relay_number(
    workstation: &Workstation,
    joining: &JoinOptions,
    url: &Url,
    relay_id: Uuid,
) -> Result<RelayNumber> {
    let mut remotes = workstation.remotes.iter();
    if let Some(same) = remotes
        .clone()
        .find(|remote| remote.credentials.relay_id == relay_id)
    {
        return Ok(same.number);
    }
    if let Some(replaced) = remotes.find(|remote| remote.credentials.relay.url == *url) {
        ensure!(
            joining.new_identity,
            "this machine belongs to a different relay that was at {url}; to move to the one that \
             is there now, pass --new-identity"
        );
        return Ok(replaced.number);
    }
    if joining.new_identity && !workstation.remotes.is_empty() {
        return Ok(workstation
            .chosen_remote(&joining.choice, &joining.folder)?
            .number);
    }
    // Entries are kept under their relay's number, and must not go to another relay that takes it.
    let reserved = workstation.store.read(reserved_numbers)?;
    let is_free = |number: &RelayNumber| workstation.remote(*number).is_err();
    let own = reserved.get(&relay_id).copied().filter(is_free);
    let mut unreserved = (1..u32::MAX)
        .map(RelayNumber)
        .filter(|number| !reserved.values().any(|reserved| reserved == number));
    own.or_else(|| unreserved.find(is_free))
        .context("there are too many relays")
}

/// The relays that this machine has left with entries unsent, by their ids.
fn reserved_numbers(db: &Db) -> Result<BTreeMap<Uuid, RelayNumber>> {
    let saved = db.setting::<String>(RESERVED_NUMBERS)?;
    Ok(saved
        .and_then(|json| serde_json::from_str(&json).ok())
        .unwrap_or_default())
}

fn relay_url(text: &str, allow_http: bool) -> Result<Url> {
    let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
    let url = url.filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.query().is_none()
            && url.fragment().is_none()
    });
    let url = url.context("the relay's address is not valid; write it as https://HOST:PORT")?;
    ensure!(
        url.scheme() == "https" || allow_http || hive_protocol::enrolment::is_loopback(&url),
        "{url} would carry this machine's secret and entries unencrypted. Use https (`hive-relay \
         --tls-self-signed` needs no domain), or pass --allow-http on a network that you trust"
    );
    Ok(url)
}

fn new_secret(home: &Home) -> Result<String> {
    let secret = home
        .read_json(UNCONFIRMED_SECRET)
        .unwrap_or_else(|| format!("hive_secret_{}", hex::encode(rand::random::<[u8; 32]>())));
    home.write_json(UNCONFIRMED_SECRET, &secret)?;
    Ok(secret)
}

/// Takes a cursor at once, so that even a connector which starts much later learns what it has
/// missed.
async fn take_first_cursor(workstation: &Workstation, vault: &VaultId) -> Result<()> {
    let from = workstation
        .credentials(vault)?
        .vaults
        .get(vault.name())
        .copied();
    match workstation
        .routes(vault)?
        .read(&ReadQuery {
            from,
            limit: Some(1),
            ..ReadQuery::default()
        })
        .await
    {
        Ok(page) if page.entries.is_empty() => {
            workstation
                .store
                .write(|db| match vaults::progress(db, vault)?.cursor {
                    None => {
                        clock::follow_relay(db, vault.relay(), page.now, db.now())?;
                        vaults::advance(db, vault, &page, None)
                    }
                    Some(_) => Ok(()),
                })
        }
        _ => Ok(()),
    }
}
