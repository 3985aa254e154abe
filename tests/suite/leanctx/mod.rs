//! The LeanCTX adapter.

mod forwarding;
mod friction;
mod memory;
mod placing;
mod real;

use hive_tests::Workstation;

/// Files that LeanCTX 3.12.0 wrote, moved to this workstation's checkout.
fn sample(name: &str, workstation: &Workstation) -> String {
    let text = std::fs::read_to_string(format!(
        "{}/fixtures/leanctx-3.12.0/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap();
    text.replace(
        "/home/dev/src/payments",
        workstation.checkout.to_str().unwrap(),
    )
}

/// Waits until the connector has taken note of the agents on the bus.
fn wait_for_workers(workstation: &Workstation, count: usize) {
    hive_tests::until("the agents are listed", || {
        let workers = workstation.json(&["who"])["workers"].take();
        workers
            .as_array()
            .unwrap()
            .iter()
            .filter(|worker| worker["machine"] == workstation.name)
            .count()
            == count
    });
}
