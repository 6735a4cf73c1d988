//! Samples looked up by time.

use isobench_results::dist::Reports;
use isobench_results::sample::Sample;
use isobench_results::units::Span;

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
        for sample in self.slice(span) {
            seconds.resize(sample.at.seconds_since(span.0) as usize + 1, *sample);
        }
        seconds
    }

    pub fn reports(&self, spans: &[Span]) -> Reports {
        let found: usize = spans.iter().map(|span| self.slice(*span).len()).sum();
        Reports(found as u64, spans.iter().map(|span| span.seconds()).sum::<u64>() - found as u64)
    }
}
