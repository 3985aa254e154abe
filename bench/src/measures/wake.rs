//! From the start of an append until a reader that was waiting has the entry.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hive_tests::VAULT;
use tokio::time::sleep;

use super::millis_since;
use crate::{
    plan::Plan,
    report::{Figure, Unit, quantile},
    systems::{
        System, Writer,
        hive::{Hive, machine_name},
        http::{Client, Identity},
        postgres,
    },
    wire::block_on,
    workload::{self, Numbers},
};

/// Lets the reader's request arrive and everything fall idle. Longer than the spacing between
/// relays' notifications.
const PAUSE: Duration = Duration::from_millis(12);

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let hive = Hive::start(2)?;
    postgres::create_table(&hive.relay);
    let numbers = Numbers::default();
    let bare_numbers = Numbers::default();
    let samples = plan.samples / 2;
    let deliver = |reader: &Identity, recipient: Option<String>| {
        block_on(async {
            let mut writer = hive.machines[0].connect().await?;
            let mut reader = reader.connect().await?;
            writer.recipient = recipient;
            median_delivery(&mut writer, &mut reader, &numbers, samples).await
        })
    };
    let commit = || {
        block_on(async {
            let mut bare = postgres::Connection::open(&hive.relay, 1).await?;
            let mut times = Vec::new();
            for _ in 0..samples {
                sleep(PAUSE).await;
                let started = Instant::now();
                bare.append_new(bare_numbers.take(1)).await?;
                times.push(millis_since(started));
            }
            anyhow::Ok(quantile(&times, 0.5))
        })
    };

    let reader = &hive.machines[1];
    let address = format!("@{}", machine_name(VAULT, 1));
    let rounds = plan.repeat(|| {
        Ok([
            commit()?,
            deliver(reader, None)?,
            deliver(reader, Some(address.clone()))?,
        ])
    })?;
    let second = hive.relay.sibling();
    let far_reader = Identity {
        address: second.address().into(),
        ..reader.clone()
    };
    let across = plan.repeat(|| deliver(&far_reader, None))?;
    hive.check(numbers.taken())?;

    let figure = |id, label, place: usize| {
        Figure::new(
            id,
            label,
            Unit::Millis,
            rounds.iter().map(|round| round[place]),
        )
    };
    let commit = figure("commit", "One bare Postgres commit", 0);
    let wake = figure("wake", "Append to a waiting reader", 1);
    let ratio = Figure::ratio(
        "against_commit",
        "The same, in bare commits",
        &wake,
        &commit,
    );
    Ok(vec![
        commit,
        wake,
        ratio,
        figure("directed", "Append addressed to the reader's machine", 2),
        Figure::new(
            "across",
            "Append to a reader on a second relay",
            Unit::Millis,
            across,
        ),
    ])
}

async fn median_delivery(
    writer: &mut Client,
    reader: &mut Client,
    numbers: &Numbers,
    samples: usize,
) -> Result<f64> {
    let mut place = reader.head().await?;
    let mut times = Vec::new();
    for _ in 0..samples {
        let sent = numbers.take(1);
        let key = workload::scatter(sent.start);
        let write = async {
            sleep(PAUSE).await;
            let started = Instant::now();
            writer.append_new(sent).await.map(|()| started)
        };
        let read = async {
            reader
                .follow(&place)
                .await
                .map(|page| (Instant::now(), page))
        };
        let (started, (arrived, page)) = tokio::try_join!(write, read)?;
        ensure!(
            page.entries.len() == 1 && page.entries[0].key()? == key,
            "the reader did not get the entry"
        );
        place = page.place();
        times.push((arrived - started).as_secs_f64() * 1e3);
    }
    Ok(quantile(&times, 0.5))
}
