//! A linear axis over character cells, with round ticks.

const HEADROOM: f64 = 1.1;
const MAX_TICKS: usize = 6;

pub struct Axis {
    low: f64,
    high: f64,
    last_cell: usize,
}

impl Axis {
    /// The axis runs from `floor`, or from 0 if a value lies under that, to a little above every value.
    pub fn covering(floor: f64, values: impl Iterator<Item = f64> + Clone, last_cell: usize) -> Self {
        let low = if values.clone().any(|value| value < floor) { 0.0 } else { floor };
        let high = values.fold(low, f64::max) * HEADROOM;
        Self { low, high: if high > low { high } else { low + 1.0 }, last_cell }
    }

    /// A value off the axis goes to its nearer end.
    pub fn cell(&self, value: f64) -> usize {
        let cell = (value - self.low) / (self.high - self.low) * self.last_cell as f64;
        (cell.round() as usize).min(self.last_cell)
    }

    /// The cell and label of each tick.
    pub fn ticks(&self) -> Vec<(usize, String)> {
        let least = (self.high - self.low) / MAX_TICKS as f64;
        let decade = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|times| times * decade >= least).unwrap_or(10.0) * decade;
        let decimals = (-step.log10() - 1e-9).ceil().clamp(0.0, 9.0) as usize;
        let values = (0..=MAX_TICKS).map(|count| self.low + count as f64 * step);
        let label = |value: f64| match format!("{value:.decimals$}") {
            text if decimals > 0 => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
            text => text,
        };
        values.filter(|value| *value <= self.high).map(|value| (self.cell(value), label(value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_stand_where_their_values_do() {
        let axis = Axis::covering(1.0, [1.3, 1.728].into_iter(), 24);
        let expected = [(0, "1"), (5, "1.2"), (11, "1.4"), (16, "1.6"), (21, "1.8")];
        assert_eq!(axis.ticks(), expected.map(|(cell, label)| (cell, label.to_owned())));
        assert_eq!(Axis::covering(1.0, [0.9].into_iter(), 24).ticks()[0].1, "0");
        assert_eq!(Axis::covering(0.0, [0.0].into_iter(), 24).cell(f64::MAX), 24);
    }
}
