//! The record of what an experiment saw, and the events that tell of it meanwhile.

use isobench_model::event::{Event, InPhase, Notice, Phase, Step};
use isobench_model::extension::{Extension, IoRun, Origin, Trial, Warning, WarningKind};
use isobench_model::sample::Sample;
use isobench_model::scenario::Name;
use isobench_model::units::{Seconds, Span};

use crate::Retryable;
use crate::session::quality;

/// An observer is told of all that happens.
pub trait Observer {
    fn event(&mut self, event: Event<'_>);
}

pub struct Recorder<'a> {
    observer: &'a mut dyn Observer,
    extension: Extension,
    phase: Option<Phase>,
    /// The latest step, as the user reads it.
    pub(super) latest_step: String,
    time_after_job: Seconds,
}

impl Observer for Recorder<'_> {
    fn event(&mut self, event: Event<'_>) {
        self.observer.event(event);
    }
}

impl<'a> Recorder<'a> {
    pub(super) fn new(observer: &'a mut dyn Observer, origin: Origin) -> Self {
        Self {
            observer,
            extension: Extension::new(origin),
            phase: None,
            latest_step: String::new(),
            time_after_job: Seconds(0.0),
        }
    }

    /// Starts an empty record, and returns the one so far.
    pub(super) fn begin(&mut self) -> Extension {
        let empty = Extension::new(self.extension.origin.clone());
        std::mem::replace(&mut self.extension, empty)
    }

    /// Goes back to `outer`, which gets the warnings of the record that ends too.
    pub(super) fn end(&mut self, outer: Extension) -> Extension {
        let extension = std::mem::replace(&mut self.extension, outer);
        self.extension.warnings.extend(extension.warnings.iter().cloned());
        extension
    }

    /// Drops the samples outside `period`, and with `cpus` warns of what is doubtful in the rest.
    pub(super) fn review(&mut self, period: Span, cpus: Option<u32>) {
        self.extension.samples.retain(|sample| period.contains(sample.at));
        for (kind, text) in cpus.map(|cpus| quality::doubts(&self.extension, cpus)).unwrap_or_default() {
            self.warn(kind, text);
        }
    }

    pub(super) fn sample(&mut self, sample: &Sample) {
        self.event(Event::Sample(sample));
        self.extension.samples.push(Sample { outside: None, ..sample.clone() });
    }

    pub(super) fn io_run(&mut self, run: IoRun) {
        self.extension.io_runs.push(run);
    }

    pub(crate) fn trial(&mut self, trial: Trial) {
        self.event(Event::Trial(&trial));
        self.extension.trials.push(trial);
    }

    /// The samples of the innermost record.
    pub(crate) fn samples(&self) -> &[Sample] {
        &self.extension.samples
    }

    /// Hands the samples over to an experiment that keeps a record of its own.
    pub(crate) fn take_samples(&mut self) -> Vec<Sample> {
        std::mem::take(&mut self.extension.samples)
    }

    /// The warnings that were raised in the innermost record, or else in the job.
    pub fn warnings(&mut self) -> &mut Vec<Warning> {
        &mut self.extension.warnings
    }

    pub(crate) fn service_death(&self) -> Retryable {
        let death = self.samples().iter().rev().find_map(|sample| sample.death_of(&Name::SERVICE));
        Retryable::ServiceDied(death.map_or("cause unknown", |death| &death.cause).to_owned())
    }

    /// What is said from now on belongs to this phase.
    pub(crate) fn enter(&mut self, phase: Option<Phase>) {
        self.phase = phase;
    }

    pub fn warn(&mut self, kind: WarningKind, text: String) {
        let warning = Warning { kind, text: InPhase { phase: self.phase.as_ref(), what: text }.to_string() };
        self.event(Event::Warning(&warning));
        self.extension.warnings.push(warning);
    }

    pub fn notice(&mut self, what: Notice<'_>) {
        self.observer.event(Event::Notice(InPhase { phase: self.phase.as_ref(), what }));
    }

    pub(crate) fn step(&mut self, what: Step<'_>) {
        self.latest_step = what.to_string();
        self.observer.event(Event::Step(InPhase { phase: self.phase.as_ref(), what }));
    }

    /// Says how long the jobs after the present one will take.
    pub fn expect_later(&mut self, time: Seconds) {
        self.time_after_job = time;
    }

    /// Says how long the present job will still take.
    pub fn expect(&mut self, time: Seconds) {
        self.event(Event::TimeLeft(Seconds(time.0 + self.time_after_job.0)));
    }
}
