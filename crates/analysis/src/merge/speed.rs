//! Sorts runs of one name into drives, by their measured speed.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use isobench_model::iocost::Model;

use super::models;
use super::run::TunedRun;

impl TunedRun {
    /// How this run is too fast or too slow to be the drive of `others`, if it is.
    pub fn gap_to<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> Option<String> {
        others.into_iter().find_map(|other| models::gap(self.model(), other.model(), self.provenance))
    }
}

/// Any two runs of one class are alike. The first class is the one to believe: that with the most runs,
/// then one whose stored solutions fit its model, then the earliest, and then the slowest.
pub fn by_speed<T>(mut items: Vec<T>, run_of: fn(&T) -> &TunedRun) -> Vec<Vec<T>> {
    let median: Model = models::median(&items.iter().map(|item| run_of(item).model()).collect::<Vec<_>>());
    let speed = |run: &TunedRun| run.model().speed_over(median).ln();
    items.sort_by(|a, b| {
        let (a, b) = (run_of(a), run_of(b));
        speed(a).abs().total_cmp(&speed(b).abs()).then_with(|| a.digests.cmp(&b.digests))
    });
    let mut classes: Vec<Vec<T>> = Vec::new();
    for item in items {
        match classes.iter_mut().find(|class| run_of(&item).gap_to(class.iter().map(run_of)).is_none()) {
            Some(class) => class.push(item),
            None => classes.push(vec![item]),
        }
    }
    let standing = |class: &[T]| {
        let runs = || class.iter().map(run_of);
        let count = runs().flat_map(|run| &run.digests).collect::<BTreeSet<_>>().len();
        let is_solved = runs().any(|run| !run.result.solved.solutions.is_empty());
        (Reverse((count, is_solved)), runs().map(|run| run.period.0).min())
    };
    classes.sort_by(|a, b| {
        standing(a).cmp(&standing(b)).then(speed(run_of(&a[0])).total_cmp(&speed(run_of(&b[0]))))
    });
    classes
}
