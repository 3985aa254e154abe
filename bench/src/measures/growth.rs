//! Compares a cost on a small history with the same cost on one many times as large.

use anyhow::Result;

use crate::report::Figure;

/// The results of the small subject and of the large. They take turns, so that a slow spell of the
/// machine falls on both.
pub fn in_turns<T>(
    subjects: [&T; 2],
    turns: usize,
    mut run: impl FnMut(&T) -> Result<f64>,
) -> Result<[Vec<f64>; 2]> {
    let mut results = [Vec::new(), Vec::new()];
    for _ in 0..turns {
        for (subject, results) in subjects.into_iter().zip(&mut results) {
            results.push(run(subject)?);
        }
    }
    Ok(results)
}

/// Both figures, and how the cost grew.
pub fn compare([small, large]: [Figure; 2]) -> [Figure; 3] {
    let growth = Figure::ratio(&format!("{}.growth", large.id), "Growth", &large, &small);
    [
        Figure {
            id: format!("{}.small", small.id),
            ..small
        },
        large,
        growth,
    ]
}
