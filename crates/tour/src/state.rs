//! The state of a tour: where it is, what is asked of the rig, and what has been seen. It does no IO.

use std::collections::VecDeque;

use isobench_model::request_latency::Latencies;
use isobench_model::rig::RigError;
use isobench_model::sample::{Group, Sample};
use isobench_model::scenario::{Name, Scenario};
use isobench_model::units::Seconds;

use crate::calibrated::{Calibrated, Serials};
use crate::chapter::{Book, Chapter};
use crate::knobs::{Knob, Knobs};
use crate::writes;

/// This is more seconds than the widest chart shows.
const SECONDS_KEPT: usize = 300;
/// A service with more of its heap in swap than this would take minutes to recover, and is replaced.
const MOST_SWAPPED: f64 = 0.02;

#[derive(Clone, Copy, Debug, Default)]
pub struct Second {
    pub rate: f64,
    /// Requests that still wait count with their age.
    pub p99: Option<Seconds>,
    /// The key that was pressed in this second.
    pub mark: Option<char>,
}

impl Second {
    pub fn of(sample: &Sample, mark: Option<char>) -> Self {
        let requests = sample.requests.clone().unwrap_or_default();
        let p99 = Latencies::sum([&requests.ended, &requests.waiting]).percentile(99.0);
        Self {
            rate: sample.per_second(requests.ended.count() as f64),
            p99: p99.map(|p99| p99.seconds()),
            mark,
        }
    }
}

/// What the rig is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Wish {
    /// The service alone and unthrottled, so that it soon has its files and its memory.
    ServiceAlone(Serials),
    Scene(Knobs, Serials),
}

pub struct TourState<'a> {
    pub book: &'a Book,
    pub calibrated: Calibrated,
    /// Where the tour runs, in a few words.
    pub origin: &'a str,
    pub chapter_index: usize,
    pub knobs: Knobs,
    pub seconds: VecDeque<Second>,
    pub latest: Option<Sample>,
    /// What the latest key wrote, or the chapter's start.
    pub lines: Vec<String>,
    /// Why the latest key did nothing, or which workload has died.
    pub trouble: Option<String>,
    pub shows_all_lines: bool,
    pub is_over: bool,
    /// The key that is not in a chart yet.
    pub mark: Option<char>,
    serials: Serials,
    dead: Vec<Name>,
    is_setting_up: bool,
    asked: Option<Wish>,
    in_force: Option<Wish>,
}

impl<'a> TourState<'a> {
    pub fn new(book: &'a Book, calibrated: Calibrated, origin: &'a str, chapter_index: usize) -> Self {
        let (knobs, seconds, latest, lines, trouble, mark, serials, dead, asked, in_force) =
            Default::default();
        let mut state = Self {
            book,
            calibrated,
            origin,
            chapter_index,
            knobs,
            seconds,
            latest,
            lines,
            trouble,
            shows_all_lines: false,
            is_over: false,
            mark,
            serials,
            dead,
            is_setting_up: true,
            asked,
            in_force,
        };
        state.open(chapter_index);
        state
    }

    pub fn chapter(&self) -> &'a Chapter {
        &self.book.chapters[self.chapter_index]
    }

    /// Opening an index beyond either end of the book does nothing.
    pub fn open(&mut self, chapter_index: usize) {
        let Some(chapter) = self.book.chapters.get(chapter_index) else { return };
        let swapped =
            self.latest.take().map(|sample| sample.groups[Group::WORKLOAD].swap).unwrap_or_default();
        let is_spent =
            swapped > self.calibrated.heap().scaled(MOST_SWAPPED) || self.dead.contains(&Name::SERVICE);
        self.serials.service += u32::from(is_spent);
        self.serials.neighbours += u32::from(self.dead.drain(..).any(|name| name != Name::SERVICE));
        (self.chapter_index, self.knobs, self.is_setting_up) = (chapter_index, chapter.scene.clone(), true);
        self.seconds.clear();
        self.note_change_from(&Knobs { computes: self.knobs.computes, ..Knobs::default() }, None);
    }

    pub fn turn(&mut self, knob: Knob) {
        let old = self.knobs.clone();
        self.knobs.turn(knob);
        self.note_change_from(&old, Some(knob.key_and_label().0));
    }

    fn note_change_from(&mut self, old: &Knobs, mark: Option<char>) {
        let [old, new] = [old, &self.knobs].map(|knobs| self.calibrated.scenario(knobs, self.serials));
        self.lines = writes::between(&old, &new, self.calibrated.0.device);
        self.trouble = None;
        if mark.is_none() || old != new {
            self.mark = mark;
            self.serials.round += 1;
        } else {
            self.trouble = Some(
                "That changes nothing here. The scale is for iocost and io.max, and has its ends.".into(),
            );
        }
    }

    fn wish(&self) -> Wish {
        match self.is_setting_up {
            true => Wish::ServiceAlone(self.serials),
            false => Wish::Scene(self.knobs.clone(), self.serials),
        }
    }

    pub fn is_setting_up(&self) -> bool {
        self.is_setting_up
    }

    pub fn is_in_force(&self) -> bool {
        self.in_force == Some(self.wish())
    }

    /// Only one request is open at a time, so that a run of keys ends in one request.
    pub fn next_request(&mut self) -> Option<Scenario> {
        if self.asked.is_some() || self.is_in_force() {
            return None;
        }
        Some(match self.asked.insert(self.wish()).clone() {
            Wish::ServiceAlone(serials) => self
                .calibrated
                .scenario(&Knobs { computes: self.knobs.computes, ..Knobs::default() }, serials),
            Wish::Scene(knobs, serials) => self.calibrated.scenario(&knobs, serials),
        })
    }

    /// A key that the kernel refuses is taken back. Any other failure ends the tour.
    pub fn answered(&mut self, answer: Result<(), RigError>) -> Result<(), RigError> {
        let asked = self.asked.take();
        match (answer, self.in_force.take()) {
            (Ok(()), _) => {
                self.is_setting_up &= asked != Some(self.wish());
                self.in_force = asked;
            }
            (Err(RigError::Failed(reason)), Some(Wish::Scene(knobs, _)))
                if matches!(asked, Some(Wish::Scene(..))) =>
            {
                if !self.is_setting_up {
                    (self.knobs, self.mark, self.lines) = (knobs, None, Vec::new());
                    self.trouble = Some(format!("That did not work: {reason}."));
                }
            }
            (Err(error), _) => return Err(error),
        }
        Ok(())
    }

    pub fn see(&mut self, sample: Sample) {
        for death in &sample.deaths {
            self.trouble =
                Some(format!("The {} died: {}. Press r to start again.", death.workload, death.cause));
            self.dead.push(death.workload.clone());
        }
        if self.is_setting_up {
            return;
        }
        self.seconds.push_back(Second::of(&sample, self.mark.take()));
        if self.seconds.len() > SECONDS_KEPT {
            self.seconds.pop_front();
        }
        self.latest = Some(sample);
    }
}
