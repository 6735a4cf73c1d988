//! What `demo` says as it goes: what is about to happen, and what to watch.

use isobench_model::event::Event;
use isobench_model::spec::{JobSpec, Kind};
use isobench_report::Unit;

const MODEL: &str = "A service is going to share this disk with a hog that leaks memory: once with memory \
    protection alone, and once with iocost too. iocost needs the disk's peak speeds, so those are measured first.";
const SIZING: &str = "The service now grows until it outgrows its memory and leans on the disk, as on a \
    well-used machine. Watch the request rate: it falls when the service is too large, which then steps back.";
const OFF: &str = "Memory protection alone. The service's memory is reserved for it, but iocost is off. Once \
    its request rate is steady at the target, the hog starts.";
const OFF_HOG: &str = "The hog is leaking. It cannot take the service's memory, so it swaps, and its writes \
    fill the disk's queue ahead of the service's reads. Watch the request rate fall and the latency rise.";
const ON: &str = "Now iocost is on, and shares out the disk's time. The same service meets the same hog.";
const ON_HOG: &str = "The hog is leaking again, but iocost makes it wait for its own swapping, so that the \
    service's reads get through. Watch the request rate: this time it should stay near the target.";

#[derive(Default)]
pub struct Commentary {
    /// The comment to make when this job's hog starts.
    held_back: Option<&'static str>,
    kept_without_iocost: Option<f64>,
}

fn is_without_iocost(spec: &JobSpec) -> bool {
    spec.kind == Kind::Protection && spec.passive.is_some()
}

impl Commentary {
    pub fn comment_on(&mut self, event: Event<'_>) -> Option<String> {
        match event {
            Event::JobStarted { spec, number, count } => {
                let kept = self.kept_without_iocost.map(|kept| Unit::Share.show(kept));
                let so_far =
                    kept.map(|kept| format!("Without iocost, the service kept {kept} of its request rate. "));
                let (text, held_back) = match spec.kind {
                    Kind::IocostParams => (MODEL.to_owned(), None),
                    Kind::Protection if is_without_iocost(spec) => (OFF.to_owned(), Some(OFF_HOG)),
                    Kind::Protection => (so_far.unwrap_or_default() + ON, Some(ON_HOG)),
                    _ => (SIZING.to_owned(), None),
                };
                self.held_back = held_back;
                Some(format!("Step {number} of {count}. {text}"))
            }
            Event::Sample(sample) if sample.hog.is_some() => self.held_back.take().map(str::to_owned),
            Event::JobFinished(job) if is_without_iocost(&job.spec) => {
                self.kept_without_iocost = Some(job.protection()?.1.combined_mem_hog.as_ref()?.isol.mean());
                None
            }
            _ => None,
        }
    }
}
