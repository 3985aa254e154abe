//! Copies what agents have posted on the bus into the outbox, before LeanCTX drops it.

use anyhow::Result;
use chrono::TimeDelta;
use hive_protocol::{
    address::Address,
    entry::{NewEntry, Priority, Privacy},
    limits,
    names::{Key, Role, WorkerId},
};

use super::{
    Install,
    registry::{KEY, Post, Registry},
    roots::{self, Roots},
    sharing::{Earlier, Sharing},
};
use crate::{
    outbound::post::{self, Origin},
    store::{Db, bus, problems, workers},
    workstation::Workstation,
};

/// Hive's own deliveries, and those of LeanCTX's hosted service.
const DELIVERED_PREFIXES: [&str; 2] = ["hive-inbound", "hive:"];

pub fn key_of(post: &Post) -> Key {
    Key::nearest(&format!("leanctx:{}", post.id))
}

pub fn new_posts(
    workstation: &Workstation,
    db: &Db,
    registry: &Registry,
    install: &Install,
    roots: &mut Roots,
    earlier: &mut Earlier,
) -> Result<()> {
    let mut sharing = Sharing {
        home: &workstation.home,
        bus: install.agents_dir(),
        registry,
        earlier,
    };
    let is_open = |post: &&Post| !post.is_dealt_with.get() && might_leave(post);
    for post in registry.posts().filter(is_open) {
        if bus::is_imported(db, &post.id)? {
            post.is_dealt_with.set(true);
            continue;
        }
        let (Some(root), worker) = (&post.project_root, WorkerId::nearest(&post.from_agent)) else {
            continue;
        };
        let Some(link) = roots.link(db, root)? else {
            if roots::is_gone(root)
                && workstation
                    .config
                    .links
                    .iter()
                    .any(|link| sharing.is_shared(post, link).unwrap_or(true))
            {
                bus::record_import(db, &post.id)?;
                let message = format!(
                    "Entries on LeanCTX's bus were posted in {root}, which was removed before \
                     Hive could tell whether it was linked. They were not sent; send again any \
                     that matter."
                );
                problems::event(db, &format!("gone:{root}"), &message)?;
            }
            continue;
        };
        if !sharing.is_shared(post, link)? {
            post.is_dealt_with.set(true);
            continue;
        }
        bus::record_import(db, &post.id)?;
        let to = post
            .to_agent
            .as_deref()
            .map(str::parse::<Address>)
            .transpose();
        let role = registry
            .agent(&post.from_agent)
            .and_then(|agent| agent.declared_role());
        // Its own id changes whenever its host restarts, and an answer should outlast that.
        let alias_of = workers::find(db, &link.vault, &worker)?.and_then(|agent| agent.alias_of);
        let alias_of = alias_of
            .map(|number| workers::by_number(db, number))
            .transpose()?
            .flatten();
        let role = role.or(alias_of
            .as_ref()
            .and_then(|alias_of| alias_of.role.as_ref())
            .map(Role::as_str));
        let worker = alias_of
            .as_ref()
            .map_or(worker, |alias_of| alias_of.id.clone());
        let entry = NewEntry {
            to: to.clone().ok().flatten(),
            role: role.and_then(label),
            category: label(&post.category),
            priority: Some(word(&post.priority).unwrap_or(Priority::Normal)),
            privacy: Some(privacy(post)),
            metadata: metadata(post),
            sent_at: Some(post.timestamp),
            ttl_seconds: chosen_ttl(post, install),
            ..NewEntry::message(key_of(post), worker, post.message.clone())
        };
        // LeanCTX shows its neighbours only an entry with no address.
        let origin = Origin {
            shown_in: post.to_agent.is_none().then(|| root.clone()),
            fault: to.err().map(|invalid| invalid.0),
            ..Origin::default()
        };
        post::post(workstation, db, &link.vault, entry, origin)?;
    }
    Ok(())
}

fn might_leave(post: &Post) -> bool {
    let was_delivered = post.metadata.get(KEY).is_some_and(|key| {
        DELIVERED_PREFIXES
            .iter()
            .any(|prefix| key.starts_with(prefix))
    });
    let asks_to = match post.to_agent.as_deref().map(str::trim) {
        // `local` is Hive's to deliver too, since LeanCTX shows it to nobody.
        Some(to) => to.starts_with(['#', '@']) || to == "local",
        None => privacy(post) != Privacy::Private,
    };
    asks_to && !was_delivered
}

/// A level that this release does not know is taken for the strictest.
fn privacy(post: &Post) -> Privacy {
    if post.privacy.is_none() {
        Privacy::Team
    } else {
        word(&post.privacy).unwrap_or(Privacy::Private)
    }
}

fn word<T: serde::de::DeserializeOwned>(text: &Option<String>) -> Option<T> {
    serde_json::from_value(text.clone()?.into()).ok()
}

/// LeanCTX puts no limit on labels, and an odd one should not cost the entry.
pub fn label(text: &str) -> Option<String> {
    let line = text.trim().replace(char::is_control, " ");
    Some(line[..line.floor_char_boundary(limits::LABEL_BYTES)].to_owned())
        .filter(|line| !line.is_empty())
}

/// LeanCTX's own keys hold local paths.
fn metadata(post: &Post) -> std::collections::BTreeMap<String, String> {
    let own = post
        .metadata
        .iter()
        .filter(|(name, _)| !name.starts_with("lean_ctx."));
    own.map(|(name, value)| (name.clone(), value.clone()))
        .chain(post.task_id.clone().map(|task| ("task_id".into(), task)))
        .collect()
}

/// Every post gets an expiry. The default one says nothing about how long the entry matters.
fn chosen_ttl(post: &Post, install: &Install) -> Option<u32> {
    let seconds = (post.expires_at? - post.timestamp + TimeDelta::milliseconds(500)).num_seconds();
    let is_default = seconds.abs_diff(install.default_ttl_hours.saturating_mul(3_600)) <= 5;
    (!is_default).then(|| seconds.clamp(1, limits::MAX_TTL_SECONDS.into()) as u32)
}
