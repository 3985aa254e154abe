//! Decides what the relay's answer for one entry means for the outbox. It is pure.

use hive_protocol::{
    log::{AppendResult, AppendStatus},
    names::Kind,
    problem::Code,
};

use crate::{
    outbound::post::RECEIPT_GRACE,
    platform::clock::{HOUR, Millis},
    store::{
        clock::lifetime,
        outbox::{OutboxRow, State},
    },
};

/// How long after a restore an entry waits for other machines to supply what it builds on.
const MAX_DEFERRAL: Millis = 24 * HOUR;

/// The row as the answer leaves it.
pub fn after_answer(row: OutboxRow, result: AppendResult, now: Millis) -> OutboxRow {
    if matches!(
        result.status,
        AppendStatus::Stored | AppendStatus::Duplicate
    ) {
        let expects_receipt = row
            .entry
            .to
            .as_ref()
            .is_some_and(|to| to.is_directed() && !to.is_admin())
            && row.entry.kind.as_str() == Kind::MESSAGE
            && row.requeued_at.is_none();
        let receipt_due = row
            .receipt_due
            .or(expects_receipt.then(|| now + lifetime(&row.entry) + RECEIPT_GRACE));
        return OutboxRow {
            state: State::Stored,
            seq: result.seq,
            receipt_due,
            ..row
        };
    }
    let is_early = result.error.as_ref().is_some_and(|it| {
        matches!(
            it.code,
            Code::OutOfTurn | Code::UnknownMachine | Code::LeaseHeld
        )
    });
    let reason = result
        .error
        .map_or("The relay refused it.".into(), |error| error.to_string());
    match row.requeued_at {
        Some(requeued_at) if is_early && now - requeued_at < MAX_DEFERRAL => OutboxRow {
            state: State::Deferred,
            ..row
        },
        Some(_) => refused(
            row,
            format!(
                "a restore of the relay lost it, and it was refused when offered again. {reason}"
            ),
            now,
        ),
        None => refused(row, reason, now),
    }
}

/// `awaited_until` stays only while its sender is waiting, and so needs no notice.
pub fn refused(row: OutboxRow, reason: String, now: Millis) -> OutboxRow {
    let awaited_until = row.awaited_until.filter(|until| now < *until);
    OutboxRow {
        state: State::Refused,
        receipt_due: None,
        awaited_until,
        failure: Some(reason),
        ..row
    }
}

#[cfg(test)]
mod tests {
    use hive_protocol::{problem::Rejection, raw::RawEntry};

    use super::*;

    const NOW: Millis = 100 * HOUR;

    fn queued(members: &str) -> OutboxRow {
        OutboxRow {
            vault: "payments".parse().unwrap(),
            id: uuid::Uuid::nil(),
            state: State::Queued,
            seq: None,
            posted_at: 0,
            requeued_at: None,
            awaited_until: None,
            receipt_due: None,
            failure: None,
            entry: RawEntry::parse(&format!(
                r#"{{"key":"k","worker":"w","body":"","ttl_seconds":60{members}}}"#
            ))
            .unwrap(),
        }
    }

    fn answer(row: OutboxRow, status: AppendStatus, code: Option<Code>) -> OutboxRow {
        let error = code.map(|code| Rejection::new(code, "No"));
        after_answer(
            row,
            AppendResult {
                key: "k".into(),
                status,
                id: None,
                seq: Some(7),
                error,
            },
            NOW,
        )
    }

    #[test]
    fn only_a_directed_message_that_is_stored_for_the_first_time_awaits_a_receipt() {
        let due = |row| answer(row, AppendStatus::Duplicate, None).receipt_due;
        let directed = || queued(r#","to":"@desk""#);
        assert_eq!(due(directed()), Some(NOW + 60_000 + RECEIPT_GRACE));
        assert_eq!(
            due(OutboxRow {
                requeued_at: Some(NOW),
                ..directed()
            }),
            None
        );
        assert_eq!(
            due(OutboxRow {
                requeued_at: Some(NOW),
                receipt_due: Some(5),
                ..directed()
            }),
            Some(5)
        );
        for members in [
            "",
            r#","to":"@hive/admin""#,
            r#","to":"@desk","kind":"handoff""#,
        ] {
            assert_eq!(due(queued(members)), None, "{members}");
        }
    }

    #[test]
    fn after_a_restore_an_entry_that_is_early_waits_for_a_day_and_no_other_does() {
        let state = |requeued_at, code| {
            answer(
                OutboxRow {
                    requeued_at,
                    ..queued("")
                },
                AppendStatus::Rejected,
                Some(code),
            )
            .state
        };
        assert_eq!(
            state(Some(NOW - MAX_DEFERRAL + 1), Code::OutOfTurn),
            State::Deferred
        );
        assert_eq!(
            state(Some(NOW - MAX_DEFERRAL), Code::OutOfTurn),
            State::Refused
        );
        assert_eq!(state(Some(NOW), Code::IllegalStep), State::Refused);
        assert_eq!(state(None, Code::UnknownMachine), State::Refused);
    }

    #[test]
    fn a_refusal_is_left_to_its_sender_only_while_that_waits() {
        let awaited = |until| {
            answer(
                OutboxRow {
                    awaited_until: Some(until),
                    ..queued("")
                },
                AppendStatus::Conflict,
                None,
            )
            .awaited_until
        };
        assert_eq!([NOW + 1, NOW].map(awaited), [Some(NOW + 1), None]);
    }
}
