//! Rate and concurrency limits per caller.

use std::{
    collections::HashMap,
    hash::Hash,
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use hive_protocol::problem::Code;
use uuid::Uuid;

use crate::error::{Error, Result};

/// The most callers tracked at once, so that a flood of addresses cannot exhaust memory.
const CALLERS: usize = 100_000;

const MIB: usize = 1024 * 1024;

pub struct Limits {
    pub entries: Option<RateLimiter<Uuid>>,
    pub failed_enrolments: RateLimiter<IpAddr>,
    pub open_reads: Arc<Quota<Uuid>>,
    pub body_bytes: Arc<Quota<Uuid>>,
}

impl Limits {
    pub fn new(rate_limit: u32) -> Self {
        let second = Duration::from_secs(1);
        Self {
            entries: second
                .checked_div(rate_limit)
                .map(|cost| RateLimiter::new(cost, second)),
            // Twenty at once, then ten a minute.
            failed_enrolments: RateLimiter::new(6 * second, 114 * second),
            open_reads: Quota::new(256, 40_000),
            body_bytes: Quota::new(32 * MIB, 256 * MIB),
        }
    }

    /// Charges a machine's writes against its rate limit.
    pub fn charge(&self, machine: Uuid, entries: usize) -> Result<()> {
        let Some(rate_limiter) = &self.entries else {
            return Ok(());
        };
        let now = Instant::now();
        let over = |wait| {
            Error::new(
                Code::RateLimited,
                "This machine is over the relay's --rate-limit",
            )
            .retry_after(wait)
        };
        rate_limiter.check(&machine, now).map_err(over)?;
        rate_limiter.charge(machine, entries.max(1), now);
        Ok(())
    }
}

/// Locks state that stays valid if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A rate limit that checks first and charges afterwards, and lets a caller run into debt.
///
/// A token bucket can do neither: it would refuse for ever a batch larger than the bucket, and it
/// would charge enrolments that succeed.
pub struct RateLimiter<K> {
    cost: Duration,
    credit: Duration,
    paid_until: Mutex<HashMap<K, Instant>>,
}

impl<K: Hash + Eq> RateLimiter<K> {
    /// Each unit costs `cost` of time, and a caller may be `credit` ahead of the clock.
    pub fn new(cost: Duration, credit: Duration) -> Self {
        Self {
            cost,
            credit,
            paid_until: Mutex::default(),
        }
    }

    /// How long the caller must wait, if at all.
    pub fn check(&self, caller: &K, now: Instant) -> Result<(), Duration> {
        let debt = lock(&self.paid_until)
            .get(caller)
            .map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        if debt <= self.credit {
            Ok(())
        } else {
            Err(debt - self.credit)
        }
    }

    pub fn charge(&self, caller: K, units: usize, now: Instant) {
        let mut paid_until = lock(&self.paid_until);
        if paid_until.len() < CALLERS || paid_until.contains_key(&caller) {
            let until = paid_until.entry(caller).or_insert(now);
            *until = (*until).max(now) + self.cost * u32::try_from(units).unwrap_or(u32::MAX);
        }
    }

    pub fn forget_settled(&self, now: Instant) {
        lock(&self.paid_until).retain(|_, until| *until > now);
    }
}

/// A quota of something held for a while, with a share for each caller.
pub struct Quota<K> {
    each: usize,
    total: usize,
    held: Mutex<(usize, HashMap<K, usize>)>,
}

/// Returns its units when dropped.
pub struct Permit<K: Hash + Eq> {
    quota: Arc<Quota<K>>,
    caller: K,
    units: usize,
}

impl<K: Hash + Eq + Clone> Quota<K> {
    pub fn new(each: usize, total: usize) -> Arc<Self> {
        Arc::new(Self {
            each,
            total,
            held: Mutex::new((0, HashMap::new())),
        })
    }

    pub fn take(self: &Arc<Self>, caller: K, units: usize) -> Option<Permit<K>> {
        let (total, by_caller) = &mut *lock(&self.held);
        if *total + units > self.total || by_caller.get(&caller).unwrap_or(&0) + units > self.each {
            return None;
        }
        *total += units;
        *by_caller.entry(caller.clone()).or_default() += units;
        Some(Permit {
            quota: self.clone(),
            caller,
            units,
        })
    }

    pub fn is_held_by(&self, caller: &K) -> bool {
        lock(&self.held).1.contains_key(caller)
    }

    pub fn in_use(&self) -> usize {
        lock(&self.held).0
    }
}

impl<K: Hash + Eq> Drop for Permit<K> {
    fn drop(&mut self) {
        let (total, by_caller) = &mut *lock(&self.quota.held);
        *total -= self.units;
        if let Some(held) = by_caller.get_mut(&self.caller) {
            *held -= self.units;
            if *held == 0 {
                by_caller.remove(&self.caller);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_batch_passes_and_is_paid_for_by_waiting() {
        let rate_limiter = RateLimiter::new(Duration::from_millis(100), Duration::from_secs(1));
        let start = Instant::now();
        assert_eq!(rate_limiter.check(&"noisy", start), Ok(()));
        rate_limiter.charge("noisy", 50, start);
        assert_eq!(
            rate_limiter.check(&"noisy", start),
            Err(Duration::from_secs(4))
        );
        assert_eq!(rate_limiter.check(&"quiet", start), Ok(()));
        assert_eq!(
            rate_limiter.check(&"noisy", start + Duration::from_secs(4)),
            Ok(())
        );
    }

    #[test]
    fn one_caller_cannot_take_the_whole_budget() {
        let quota = Quota::new(2, 3);
        let first = quota.take("noisy", 2);
        assert!(first.is_some() && quota.take("noisy", 1).is_none());
        assert!(quota.take("quiet", 1).is_some() && quota.take("quiet", 2).is_none());
        drop(first);
        assert_eq!(quota.in_use(), 0);
    }
}
