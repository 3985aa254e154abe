//! Taking a task from a short queue and from one a hundred times as long.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use hive_tests::VAULT;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    growth::{compare, in_turns},
    millis_since,
};
use crate::{
    plan::Plan,
    report::{Figure, Unit, grouped, quantile},
    systems::{System, hive::Hive, http::Client},
    wire::block_on,
};

const ROLES: [Option<&str>; 3] = [None, Some("coder"), Some("tester")];
const PRIORITIES: [&str; 4] = ["low", "normal", "normal", "high"];

struct Queue {
    client: RefCell<Client>,
    _hive: Hive,
}

pub fn measure(plan: &Plan) -> Result<Vec<Figure>> {
    let lengths = [plan.open_tasks / 100, plan.open_tasks];
    let (short, long) = (Queue::of(lengths[0])?, Queue::of(lengths[1])?);
    let runs = in_turns([&short, &long], plan.runs, |queue| {
        let times = (0..plan.samples).map(|_| queue.take_and_replace());
        Ok(quantile(&times.collect::<Result<Vec<_>>>()?, 0.5))
    })?;
    let mut runs = runs.into_iter();
    let figures = lengths.map(|length| {
        let label = format!("Taking a task, with {} open", grouped(length as f64));
        Figure::new(
            "next",
            &label,
            Unit::Millis,
            runs.next().unwrap_or_default(),
        )
    });
    Ok(compare(figures).into())
}

fn step(data: Value) -> Value {
    json!({"key": Uuid::new_v4(), "worker": "w", "role": "coder", "body": "work", "kind": "hive:task", "data": data})
}

fn addition(role: Option<&str>, priority: &str) -> Value {
    let path = format!("src/{}.rs", Uuid::new_v4());
    let mut entry = step(json!({"step": "add", "role": role, "paths": [path]}));
    entry["priority"] = priority.into();
    entry
}

impl Queue {
    fn of(length: usize) -> Result<Self> {
        let hive = Hive::start(1)?;
        let queue = Self {
            client: block_on(hive.connect(0, 1))?.into(),
            _hive: hive,
        };
        let tasks: Vec<_> = (0..length)
            .map(|n| addition(ROLES[n % 3], PRIORITIES[n % 4]))
            .collect();
        tasks
            .chunks(500)
            .try_for_each(|batch| queue.append(batch))?;
        Ok(queue)
    }

    fn post(&self, route: &str, body: Value) -> Result<Value> {
        block_on(
            self.client
                .borrow_mut()
                .post(&format!("/v1/vaults/{VAULT}/{route}"), &body),
        )
    }

    fn append(&self, entries: &[Value]) -> Result<()> {
        let answer = self.post("entries", json!({"entries": entries}))?;
        let mut results = answer["results"].as_array().into_iter().flatten();
        ensure!(
            results.all(|it| it["status"] == "stored"),
            "a step was refused: {answer}"
        );
        Ok(())
    }

    /// Returns how long the choice and the step that takes it have taken.
    fn take_and_replace(&self) -> Result<f64> {
        let started = std::time::Instant::now();
        let task = self.post("tasks/next", json!({"worker": "w", "role": "coder"}))?["task"].take();
        let id = task["id"].as_str().context("the relay named no task")?;
        self.append(&[step(json!({"step": "take", "task": id, "attempt": 1}))])?;
        let millis = millis_since(started);
        let replacement = addition(
            task["role"].as_str(),
            task["priority"].as_str().unwrap_or_default(),
        );
        self.append(&[
            step(json!({"step": "done", "task": id, "attempt": 1})),
            replacement,
        ])?;
        Ok(millis)
    }
}
