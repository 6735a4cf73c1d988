//! Runs the turns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use isobench_deploy::follow::Sides;
use isobench_deploy::{Machine, Request};
use isobench_linux::signals;
use isobench_model::units::{Bytes, Seconds};
use isobench_telemetry::cgroup_tree::lies_in;
use isobench_telemetry::processes::io_by_cgroup;

use crate::gauge::Gauge;
use crate::outcome::{Outcome, Turn};
use crate::switch::Switch;

/// The wait after a switch, in which the backlog drains and a governor learns a new neighbour.
pub const SETTLE_SECONDS: u32 = 10;
/// A log's lines are timed to within this.
const READINGS_A_SECOND: u32 = 10;
/// A neighbour that moves less than this in a second is only logging.
const LEAST_WORK: Bytes = Bytes::kib(64);
/// A turn is not judged to be worse on fewer seconds than this.
const FEWEST_JUDGED: u32 = 5;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub rounds: u32,
    pub seconds: u32,
    /// The longest wait for the neighbour.
    pub patience: Seconds,
}

struct Trial<'a> {
    request: &'a Request,
    gauge: &'a mut Gauge,
    /// What the processes of each of the neighbour's cgroups had read and dirtied at the last look.
    totals: BTreeMap<String, Bytes>,
}

impl Trial<'_> {
    fn sides(&self) -> (Machine, Sides) {
        let machine = Machine::bare(Path::new("/"));
        let sides = Sides::of(self.request, &machine);
        (machine, sides)
    }

    /// Waits a second, and returns the neighbour's bytes. Its processes' counters serve with protection off too, when
    /// its cgroup has none.
    fn second(&mut self) -> Result<Bytes> {
        for _ in 0..READINGS_A_SECOND {
            ensure!(!signals::is_end_requested(), "stopped; all was put back");
            thread::sleep(Duration::from_secs(1) / READINGS_A_SECOND);
            self.gauge.read()?;
        }
        let ((_, sides), mut totals) = (self.sides(), io_by_cgroup(Path::new("/")));
        totals.retain(|cgroup, _| sides.background.iter().any(|above| lies_in(cgroup, above)));
        let earlier = std::mem::replace(&mut self.totals, totals);
        let grown = self.totals.iter().filter_map(|(cgroup, total)| Some(*total - *earlier.get(cgroup)?));
        Ok(grown.fold(Bytes(0), |sum, bytes| sum + bytes))
    }

    /// Returns whether the neighbour got to work in time.
    fn await_neighbour(&mut self, patience: Seconds, tell: &dyn Fn(&str)) -> Result<bool> {
        let start = Instant::now();
        for second in (0..).take_while(|_| start.elapsed() < patience.duration()) {
            if self.second()? >= LEAST_WORK {
                return Ok(true);
            } else if second == FEWEST_JUDGED {
                tell("waiting for the background to get to work, with nothing changed");
            }
        }
        Ok(false)
    }

    fn service_folders(&self) -> Result<Vec<PathBuf>> {
        let (machine, sides) = self.sides();
        ensure!(!sides.services.is_empty(), "the service does not run; start it, and try again");
        let cgroups = sides.services.iter().map(|path| machine.cgroup(path));
        Ok(cgroups
            .flat_map(|cgroup| cgroup.descendants().into_iter().chain([cgroup]))
            .map(|cgroup| cgroup.path().to_owned())
            .collect())
    }

    /// Returns the turn with the gauge's number for it, unless the neighbour has stopped. It ends early if `is_harmful`.
    fn turn(
        &mut self,
        is_on: bool,
        seconds: u32,
        is_harmful: impl Fn(&Turn) -> bool,
    ) -> Result<Option<(usize, Turn)>> {
        (0..SETTLE_SECONDS).try_for_each(|_| self.second().map(drop))?;
        let (number, start) = (self.gauge.open(self.service_folders()?)?, Instant::now());
        let (mut turn, mut idle) = (Turn { is_on, ..Turn::default() }, 0);
        for second in 1..=seconds {
            let moved = self.second()?;
            idle = if moved == Bytes(0) { idle + 1 } else { 0 };
            turn = Turn {
                is_on,
                length: start.elapsed().into(),
                moved: turn.moved + moved,
                requests: self.gauge.requests(number),
            };
            if second >= FEWEST_JUDGED && is_harmful(&turn) {
                break;
            }
        }
        self.gauge.close();
        let has_stopped = 2 * idle > seconds || self.sides().1.background.is_empty();
        Ok((!has_stopped || is_harmful(&turn)).then_some((number, turn)))
    }
}

/// The protection is off at the end.
pub fn run(
    request: &Request,
    switch: &mut Switch<'_>,
    gauge: &mut Gauge,
    schedule: Schedule,
    tell: &dyn Fn(&str),
) -> Result<Outcome> {
    let (counts_stalls, mut done) = (gauge.counts_stalls(), Vec::<(usize, Turn)>::new());
    let mut trial = Trial { request, gauge, totals: BTreeMap::new() };
    trial.service_folders()?;
    let mut is_working = false;
    while done.len() < 2 * schedule.rounds as usize {
        if !is_working {
            switch.set(false)?;
            match trial.await_neighbour(schedule.patience, tell)? {
                false if done.is_empty() => bail!(
                    "the background did no IO in {:.0} s; start it, or wait longer with --wait",
                    schedule.patience.0
                ),
                false => break,
                true => {}
            }
        }
        // The order is off, on, on, off, so that a drift cancels.
        let (is_on, round) = ([1, 2].contains(&(done.len() % 4)), done.len() / 2 + 1);
        let earlier: Vec<Turn> = done.iter().map(|(_, turn)| turn.clone()).collect();
        switch.set(is_on)?;
        let finished = trial.turn(is_on, schedule.seconds, |turn| turn.is_far_worse_than(&earlier))?;
        is_working = finished.is_some();
        let Some((number, turn)) = finished else {
            tell("the background has stopped, so that turn does not count");
            continue;
        };
        ensure!(!done.is_empty() || turn.has_latencies(), "{}", trial.gauge.flaw());
        tell(&format!("round {round}/{}, {turn}", schedule.rounds));
        let is_harmful = turn.is_far_worse_than(&earlier);
        done.push((number, turn));
        if is_harmful {
            break;
        }
    }
    // The slowest requests of the last turn reach a log only after it.
    (0..FEWEST_JUDGED)
        .filter(|_| done.last().is_some_and(|(_, turn)| !turn.is_on))
        .try_for_each(|_| trial.second().map(drop))?;
    switch.set(false)?;
    let whole = |(number, turn): (usize, Turn)| Turn { requests: trial.gauge.requests(number), ..turn };
    Ok(Outcome::of(&done.into_iter().map(whole).collect::<Vec<_>>(), counts_stalls))
}
