//! One measured number, with its runs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    PerSecond,
    Millis,
    Micros,
    Kilobytes,
    Megabytes,
    Percent,
    Ratio,
    Count,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let suffix = match self {
            Self::PerSecond => "/s",
            Self::Millis => " ms",
            Self::Micros => " µs",
            Self::Kilobytes => " kB",
            Self::Megabytes => " MB",
            Self::Percent => "%",
            Self::Ratio => " x",
            Self::Count => return grouped(value),
        };
        let rounded = |step: f64| (value / step).round() * step;
        match value {
            10_000.0.. => grouped(rounded(100.0)) + suffix,
            100.0.. => grouped(value) + suffix,
            10.0.. => format!("{}{suffix}", (value * 10.0).round() / 10.0),
            _ => format!("{}{suffix}", (value * 100.0).round() / 100.0),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Figure {
    pub id: String,
    pub label: String,
    pub unit: Unit,
    /// The median of `runs`.
    pub value: f64,
    pub runs: Vec<f64>,
}

impl Figure {
    pub fn new(id: &str, label: &str, unit: Unit, runs: impl IntoIterator<Item = f64>) -> Self {
        let runs: Vec<f64> = runs.into_iter().collect();
        let value = quantile(&runs, 0.5);

        Self {
            id: id.into(),
            label: label.into(),
            unit,
            value,
            runs,
        }
    }

    pub fn ratio(id: &str, label: &str, of: &Self, to: &Self) -> Self {
        Self::new(id, label, Unit::Ratio, [of.value / to.value])
    }

    /// The lowest and the highest run.
    pub fn range(&self) -> (f64, f64) {
        (quantile(&self.runs, 0.0), quantile(&self.runs, 1.0))
    }
}

/// The smallest sample that at least `share` of the samples do not exceed.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

/// A whole number with commas between its thousands.
pub fn grouped(value: f64) -> String {
    match value.round() as u64 {
        small @ ..1_000 => small.to_string(),
        large => format!("{},{:03}", grouped((large / 1_000) as f64), large % 1_000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantile_is_a_sample_by_nearest_rank() {
        let samples: Vec<f64> = (1..=200).rev().map(f64::from).collect();
        assert_eq!(
            [0.0, 0.5, 0.99, 1.0].map(|share| quantile(&samples, share)),
            [1.0, 100.0, 198.0, 200.0]
        );
    }

    #[test]
    fn figures_show_about_three_digits() {
        assert_eq!(Unit::PerSecond.show(1_052_049.0), "1,052,000/s");
        assert_eq!(
            [0.456, 12.34, 150.0].map(|value| Unit::Millis.show(value)),
            ["0.46 ms", "12.3 ms", "150 ms"]
        );
    }
}
