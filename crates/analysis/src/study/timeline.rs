//! Samples looked up by time.

use isobench_model::dist::Reports;
use isobench_model::sample::Sample;
use isobench_model::units::Span;

/// The longest gap that is filled, in seconds. No hog runs longer, so only a damaged file has a longer one.
pub(super) const LONGEST_GAP: u64 = 3600;

pub struct Timeline<'a> {
    samples: Vec<&'a Sample>,
}

impl<'a> Timeline<'a> {
    pub fn new(samples: impl IntoIterator<Item = &'a Sample>) -> Self {
        let mut samples: Vec<&Sample> = samples.into_iter().collect();
        samples.sort_by_key(|sample| sample.at);
        samples.dedup_by_key(|sample| sample.at);
        Self { samples }
    }

    fn slice(&self, span: Span) -> &[&'a Sample] {
        let from = &self.samples[self.samples.partition_point(|sample| sample.at < span.0)..];
        &from[..from.partition_point(|sample| sample.at < span.1)]
    }

    pub fn within(&self, spans: &[Span]) -> Vec<&'a Sample> {
        spans.iter().flat_map(|span| self.slice(*span)).copied().collect()
    }

    /// One sample for each second: the one after a gap stands for the gap too.
    pub fn each_second(&self, span: Span) -> Vec<&'a Sample> {
        let mut seconds = Vec::new();
        let mut next = span.0;
        for sample in self.slice(span) {
            let gap = sample.at.seconds_since(std::mem::replace(&mut next, sample.at.plus(1)));
            seconds.extend(std::iter::repeat_n(*sample, 1 + gap.min(LONGEST_GAP) as usize));
        }
        seconds
    }

    pub fn reports(&self, spans: &[Span]) -> Reports {
        let found: usize = spans.iter().map(|span| self.slice(*span).len()).sum();
        Reports(
            found as u64,
            spans.iter().map(|span| span.seconds()).fold(0, u64::saturating_add) - found as u64,
        )
    }
}
