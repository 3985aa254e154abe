//! Runs in which part of Hive is broken on purpose. The checker must say so.

use std::time::Duration;

use hive_tests::{Relay, Workstation};

use super::{Findings, Plan, chaos::Kind, run};
use crate::faults::state;

fn findings(sabotage: impl FnOnce(&Relay, &[Workstation])) -> Findings {
    let kinds = vec![Kind::DropReplies, Kind::CutLink, Kind::SlowLink];
    run(
        Plan {
            kinds,
            entries: 2_400,
            patience: Duration::from_secs(8),
            has_work: false,
            ..Plan::short()
        },
        sabotage,
    )
}

fn before_insert(relay: &Relay, table: &str, body: &str) {
    relay.sql(&format!(
        "create function break_{table}() returns trigger language plpgsql as $$ begin {body}; end $$;
         create trigger sabotage before insert on {table}
           for each row execute function break_{table}()"
    ));
}

#[test]
#[ignore = "slow: .ci/faults runs this"]
fn a_relay_that_forgets_ids_repeats() {
    let found = findings(|relay, _| {
        before_insert(relay, "entries", "new.id = gen_random_uuid(); return new")
    });
    assert!(found.repeated > 0, "{found:?}");
}

#[test]
#[ignore = "slow: .ci/faults runs this"]
fn a_relay_that_forgets_privacy_texts_and_leases_leaks_alters_and_overlaps() {
    let found = findings(|relay, _| {
        let alter =
            "convert_to(replace(convert_from(new.payload, 'UTF8'), '7 größe', '7 grob'), 'UTF8')";
        before_insert(
            relay,
            "entries",
            &format!("new.private_to = null; new.payload = {alter}; return new"),
        );
        before_insert(
            relay,
            "leases",
            "new.resource = gen_random_uuid(); return new",
        );
    });
    assert!(
        found.leaked > 0 && found.altered > 0 && found.overlapping_leases > 0,
        "{found:?}"
    );
}

#[test]
#[ignore = "slow: .ci/faults runs this"]
fn a_state_that_drops_and_moves_rows_loses_reorders_and_gives_no_notice() {
    let found = findings(|_, machines| {
        let from_outbox = "after insert on outbox when new.entry ->> 'body' like '%77 %'
            begin delete from outbox where position = new.position; end";
        let from_neighbours = "after insert on entries when new.sender is not null and new.entry \
            ->> 'body' like '%3 %'
            begin update entries set unclaimed = false, target = '-' where position = \
            new.position; end;
            create trigger nor_pending before insert on pending
            when (select target from entries where position = new.position) = '-'
            begin select raise(ignore); end";
        // Some rows are held back until a later one has been read.
        let overtaken = "before insert on pending when new.position % 3 = 0 and new.directed
            and (new.worker, new.position) not in (select worker, position from held)
            begin insert into held values (new.worker, new.position, new.expires_at);
            select raise(ignore); end;
            create table held (worker, position, expires_at);
            create trigger let_go after delete on pending when old.directed
            begin insert or ignore into pending (worker, position, expires_at, directed)
            select *, 1 from held where worker = old.worker and position < old.position;
            delete from held where worker = old.worker and position < old.position; end";
        let uncounted = "after insert on friction begin delete from friction; end";
        for (machine, trigger) in
            machines
                .iter()
                .zip([from_outbox, from_neighbours, overtaken, uncounted])
        {
            let no_notices = "after update on outbox begin
                update outbox set receipt_due = null where position = new.position; end";
            let triggers = format!(
                "begin immediate; create trigger sabotage {trigger};
                 create trigger mute {no_notices}; commit"
            );
            state(machine).execute_batch(&triggers).unwrap();
        }
    });
    let counts = [
        found.lost,
        found.missed_by_neighbours,
        found.out_of_order,
        found.wrong_notices,
    ];
    assert!(!counts.contains(&0) && found.miscounted > 0, "{found:?}");
}
