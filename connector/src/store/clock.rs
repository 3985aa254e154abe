//! The clock that the state's times are on, and how it stands to each relay's.
//!
//! It counts the machine's uptime, so setting the wall clock does not move it. It stands still
//! while the machine is off, and the relay's clock then says how much life its entries have lost.

use anyhow::Result;
use chrono::{DateTime, Utc};
use hive_protocol::entry::NewEntry;

use super::{Db, ON_RELAY};
use crate::{
    home::vault_id::RelayNumber,
    platform::clock::{MINUTE, Millis, boot_id, date_time, uptime, wall},
};

/// Less than this is the time that an answer took to come.
const NOTICEABLE_OFFSET: Millis = 2_000;

#[derive(Debug, Clone, Copy, Default)]
pub struct Clock {
    /// Its reading when the machine started.
    origin: Millis,
}

impl Clock {
    /// `None` if the state has not been used since the machine started.
    pub(super) fn load(db: &Db) -> Result<Option<Self>> {
        let is_this_boot = db.setting("boot")? == Some(boot_id());
        Ok(db
            .setting("clock_origin")?
            .filter(|_| is_this_boot)
            .map(|origin| Self { origin }))
    }

    /// Goes on from the latest time in the state. The first start is from the wall clock.
    pub(super) fn start(db: &Db) -> Result<Self> {
        if let Some(started) = Self::load(db)? {
            return Ok(started);
        }
        let latest = "select max(time) from (
                select max(seen_at) as time from workers
                union all select max(contact_at) from vaults
                union all select arrived_at from entries
                    where position = (select max(position) from entries)
                union all select posted_at from outbox
                    where position = (select max(position) from outbox)
            )";
        let origin = match db.setting::<Millis>("clock_origin")? {
            // The uptime is not added, since a container can have a boot id of its own.
            Some(before) => db.value(latest, [])?.unwrap_or(before + uptime()) + 1 - uptime(),
            None => wall() - uptime(),
        };
        db.set("boot", boot_id())?;
        db.set("clock_origin", origin)?;
        Ok(Self { origin })
    }

    pub fn now(self) -> Millis {
        self.origin + uptime()
    }

    /// What the wall clock, as it is set now, would have read at `time`. It is for showing.
    pub fn on_wall(self, time: Millis) -> DateTime<Utc> {
        date_time(wall() + (time - self.now()))
    }

    /// For a time that another program has taken from the wall clock. It is never in the future.
    pub fn of_wall(self, time: DateTime<Utc>) -> Millis {
        self.now() - (wall() - time.timestamp_millis()).max(0)
    }
}

pub fn lifetime(entry: &NewEntry) -> Millis {
    Millis::from(entry.lifetime_seconds()) * 1_000
}

fn setting(name: &str, relay: RelayNumber) -> String {
    format!("{name}{}", relay.suffix())
}

fn offset(db: &Db, relay: RelayNumber) -> Result<Option<Millis>> {
    db.setting(&setting("clock_offset", relay))
}

/// A time that the relay's clock has certainly reached, if this machine has ever heard it.
pub fn relay_reached(db: &Db, relay: RelayNumber) -> Result<Option<DateTime<Utc>>> {
    Ok(offset(db, relay)?.map(|offset| date_time(db.now() + offset)))
}

/// The relay's time. The wall clock stands in until the relay has answered since the last start.
pub fn relay_now(db: &Db, relay: RelayNumber) -> Result<DateTime<Utc>> {
    let is_current = db.setting(&setting("clock_offset_origin", relay))? == Some(db.clock.origin);
    Ok(relay_reached(db, relay)?
        .filter(|_| is_current)
        .unwrap_or_else(Utc::now))
}

/// Notes that the relay's clock read `relay_time` at `heard_at` on this one.
pub fn follow_relay(
    db: &Db,
    relay: RelayNumber,
    relay_time: DateTime<Utc>,
    heard_at: Millis,
) -> Result<()> {
    let origin = setting("clock_offset_origin", relay);
    // Without a restart, it is the relay's clock that has been set.
    let has_restarted = db.setting(&origin)? != Some(db.clock.origin);
    db.set(&origin, db.clock.origin)?;
    let new = relay_time.timestamp_millis() - heard_at;
    let old = offset(db, relay)?;
    if old.is_none_or(|old| (new - old).abs() > NOTICEABLE_OFFSET) {
        db.set(&setting("clock_offset", relay), new)?;
    }
    match old.map(|old| new - old) {
        Some(missed) if has_restarted && missed.abs() > MINUTE => {
            shorten_lifetimes(db, relay, missed)
        }
        _ => Ok(()),
    }
}

/// For the entries that were on the relay during a time that this clock missed.
fn shorten_lifetimes(db: &Db, relay: RelayNumber, missed: Millis) -> Result<()> {
    db.wake_connector();
    let on_relay = format!("seq is not null and {ON_RELAY}");
    for sql in [
        format!(
            "update entries indexed by entries_unclaimed set expires_at = expires_at - ?2
             where unclaimed and {on_relay}"
        ),
        format!(
            "update pending set expires_at = expires_at - ?2
             where (select {on_relay} from entries where position = pending.position)"
        ),
        format!(
            "update outbox set receipt_due = receipt_due - ?2
             where receipt_due is not null and {on_relay}
                 and stored_at <= (select contact_at from vaults where name = vault)"
        ),
    ] {
        db.run(&sql, (relay.suffix(), missed))?;
    }
    Ok(())
}
