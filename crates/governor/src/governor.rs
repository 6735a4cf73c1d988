//! The decision for one disk.
//!
//! A disk shows its capacity while it has a standing queue, so that is when the model is lowered. Waiting for iocost shows
//! the opposite, so that is when a probe raises it. Each write of the model freezes the disk's queue, so both are rare.

use isobench_model::iocost::Model;
use isobench_model::recipe::{LONGEST_IO, Recipe};
use isobench_model::units::Seconds;
use isobench_model::volume::MARGIN;

use crate::decision::{Decision, Limits, Mode, Reason};
use crate::first_look::FirstLook;
use crate::learned::{Learned, OPEN, Point};
use crate::load::{Costs, Load};
use crate::tick::{TICK, Tick};

/// A rate is measured over this many ticks, and a latency that comes and goes is judged over twice as many.
const SECOND: usize = 5;
const LONGEST_WINDOW: usize = 4 * SECOND;
/// An IO is slow if it takes this many times the latency alone, after the disk has moved it and one other.
const SLOW: f64 = 3.0;
/// iocost lets waiting IOs go in batches of this much work, which is 1% of its period (`TIMER_SLACK_PCT`).
const BATCH: Seconds = Seconds::millis(0.5);
/// A disk is slow once this share of the ticks is.
const OFTEN: f64 = 0.3;
/// Neighbours compete once they use this share of the disk, and cgroups are held once they wait this share of the time.
const NOTABLE: f64 = 0.25;
/// For latency's sake, a load is held to no less than this share of what fills the disk.
const LEAST_SHARE: f64 = 0.25;
/// The first step of a probe. From the margin, it just overfills a disk that has not changed.
const STEP: f64 = 1.25;
/// A model that would change by less than this is not worth a write.
const WORTHWHILE: f64 = 1.05;
/// The time between probes lies between these. It doubles when one finds no room, and halves when one does.
const PAUSES: [Seconds; 2] = [Seconds(10.0), Seconds(80.0)];
/// Only a resize lets a disk do more than it ever has, and a probe that finds no room hurts. So the pause may grow to this then.
const PAUSE_AT_PEAK: Seconds = Seconds(640.0);
/// A party is gone after this time. A service that is held back waits only for the shorter one.
const GONE: [Seconds; 2] = [Seconds(2.0), Seconds(20.0)];

pub struct Governor {
    learned: Learned,
    /// The costs follow from `learned`, and are kept since they take a fit.
    costs: Option<Costs>,
    target: Option<Seconds>,
    /// The latest ticks since the limits last changed. The first of all holds the burst after that change.
    ticks: Vec<Tick>,
    /// Whether anybody puts the limits in force.
    is_heeded: bool,
    ages: Ages,
    is_guarding: bool,
    is_queue_lifted: bool,
    probe: Option<Probe>,
    pause: Seconds,
    descent: Option<Descent>,
    /// The latency that the disk has under this load however little is allowed.
    own_latency: Seconds,
    first_look: FirstLook,
}

/// The seconds since each of these last happened.
#[derive(Clone, Copy, Default)]
struct Ages {
    competition: f64,
    service_io: f64,
    own_load: f64,
    completion: f64,
    model_change: f64,
}

/// The state in which the present descent began.
struct Descent {
    latency: Seconds,
    points: Vec<Point>,
}

#[derive(Clone, Copy)]
struct Probe {
    /// The factor on the model.
    boost: f64,
    /// The tick that showed the most room so far.
    best: Option<Tick>,
}

impl Governor {
    /// `target` is the mean latency to keep the disk under, in place of one that follows from the disk. A governor
    /// that has a model begins by guarding, since a neighbour may be at work already.
    pub fn new(learned: Learned, target: Option<Seconds>) -> Self {
        let (costs, pause) = (learned.costs(), PAUSES[usize::from(!learned.measured().is_empty())]);
        Self {
            learned,
            costs,
            target,
            ticks: Vec::new(),
            is_heeded: true,
            ages: Ages { own_load: f64::INFINITY, ..Ages::default() },
            is_guarding: costs.is_some(),
            is_queue_lifted: false,
            probe: None,
            pause,
            descent: None,
            own_latency: Seconds(0.0),
            first_look: FirstLook::new(),
        }
    }

    /// A governor whose limits nobody puts in force. It learns what fills the disk, but cannot probe.
    pub fn watching(self) -> Self {
        Self { is_heeded: false, ..self }
    }

    pub fn learned(&self) -> &Learned {
        &self.learned
    }

    pub fn mode(&self) -> Mode {
        match (self.costs, self.is_guarding, self.probe) {
            (None, ..) => Mode::Learning,
            (_, false, _) => Mode::Open,
            (_, true, None) => Mode::Guarding,
            (_, true, Some(_)) => Mode::Probing,
        }
    }

    /// The queue stays short while the disk is open, so that a neighbour's first burst cannot bury the service.
    pub fn limits(&self) -> Limits {
        let costs = self.costs.map(|costs| costs.scaled(self.boost().recip()));
        let is_short = costs.is_some() && !self.is_queue_lifted;
        let largest_io = self.learned.largest_io().filter(|_| is_short);
        let in_force = costs.filter(|_| self.is_guarding).map(Costs::model);
        let write_limit = |model: Model| Recipe::splitting(model, largest_io).write_limit();
        Limits {
            model: in_force.unwrap_or(OPEN),
            largest_io,
            queue_depth: self.learned.queue_depth().filter(|_| is_short),
            write_limit: in_force.and_then(write_limit),
        }
    }

    /// The latency over which the disk counts as slow under its present load.
    pub fn present_target(&self) -> Option<Seconds> {
        let recent = self.latest(SECOND).map(Tick::joined).filter(|second| second.disk.iops() > 0.0);
        self.target.or(recent.map(|second| self.target_for(&second)))
    }

    /// Whether the disk is slow although the neighbours are held back as far as they may be.
    pub fn is_at_floor(&self) -> bool {
        self.is_guarding && self.own_latency.0 > 0.0
    }

    /// Tells the governor that somebody else has had the disk since the last tick.
    pub fn resume(&mut self) {
        self.ticks.clear();
        self.probe = None;
    }

    pub fn step(&mut self, tick: Tick) -> Option<Decision> {
        let (before, was_stalled) = (self.limits(), self.is_stalled());
        self.grow_older(&tick);
        self.ticks.drain(..self.ticks.len().saturating_sub(LONGEST_WINDOW));
        self.ticks.push(tick);
        let decision = if self.is_stalled() {
            self.resume();
            (!was_stalled).then(|| decided(Reason::Stalled, &tick))
        } else {
            self.observe();
            self.switch(&tick).or_else(|| self.fit())
        };
        if self.limits() != before {
            self.ticks.clear();
        }
        decision
    }

    fn boost(&self) -> f64 {
        self.probe.map_or(1.0, |probe| probe.boost)
    }

    fn usage(&self, load: Load) -> f64 {
        self.costs.map_or(0.0, |costs| costs.usage(load))
    }

    /// The last `count` ticks, if there is one more before them.
    fn latest(&self, count: usize) -> Option<&[Tick]> {
        self.ticks.get(1..)?.rchunks_exact(count).next()
    }

    fn is_stalled(&self) -> bool {
        self.ages.completion >= SECOND as f64 * TICK.0
    }

    fn target_for(&self, tick: &Tick) -> Seconds {
        // The disk is busy for all of the tick at most, and a service can do nothing but wait for a long IO.
        let busy = self.costs.map_or(1.0, |costs| costs.usage(tick.disk) * self.learned.share_for(tick.disk));
        let turn = (busy.min(1.0) / tick.disk.iops()).min(LONGEST_IO.0);
        let batch = if self.is_held(tick) { BATCH.0 } else { 0.0 };
        let alone = self.learned.alone.unwrap_or_else(|| self.first_look.guess(tick));
        self.target.unwrap_or(Seconds(SLOW * alone.0 + 2.0 * turn + batch))
    }

    /// A tick in which no IO ended is slow if any was in flight.
    fn is_slow(&self, tick: &Tick) -> bool {
        let limit = || self.target_for(tick).0.max(2.0 * self.own_latency.0);
        tick.latency().map_or(tick.in_flight > 0.0, |latency| latency.0 > limit())
    }

    /// Whether the budget is what limits the load.
    fn is_held(&self, tick: &Tick) -> bool {
        self.is_guarding
            && self.is_heeded
            && (tick.neighbours.wait + tick.services.wait > NOTABLE
                || self.usage(tick.disk) > MARGIN * self.boost())
    }

    /// The recent ticks through which a queue stood, if they make up a second. A neighbour may work in bursts, so
    /// they need not follow each other.
    fn full_second(&self) -> Option<Tick> {
        let standing = self
            .ticks
            .windows(2)
            .rev()
            .take(2 * SECOND)
            .filter(|pair| pair.iter().all(|tick| self.is_slow(tick)));
        let ticks: Vec<Tick> = standing.map(|pair| pair[1]).collect();
        let second = (ticks.len() >= SECOND).then(|| Tick::joined(&ticks))?;
        // A load that iocost holds is measured once. If it stays slow, measuring it again would lower it without end.
        let is_first = self.descent.is_none() && self.learned.share_for(second.disk) >= MARGIN;
        let is_news =
            !self.is_held(&second) || (is_first && MARGIN * self.usage(second.disk) * WORTHWHILE < 1.0);
        // A disk that crawls, or that falters while the neighbour pauses, is ill. Learning that would help nobody now, and
        // would starve the service afterwards.
        let is_ill = self.learned.is_under_floor(second.disk) || second.services_shares()[0] > 1.0 - NOTABLE;
        (is_news && !is_ill && second.depth() > MARGIN).then_some(second)
    }

    fn grow_older(&mut self, tick: &Tick) {
        let competes = self.usage(tick.neighbours.load) > NOTABLE
            || tick.neighbours.wait + tick.neighbours.debt > 2.0 * NOTABLE
            || (tick.neighbours_share() > NOTABLE && tick.depth() > MARGIN && self.is_slow(tick));
        let has_service_io = tick.services.load.iops() > 0.0 || tick.services.wait > 0.0;
        // One tick is not enough, since all IOs end at once after a short stall of the device.
        let fills_queue = |tick: &Tick| {
            tick.neighbours_share() < NOTABLE
                && self.learned.queue_depth().is_some_and(|depth| tick.depth() > MARGIN * depth as f64)
        };
        let age = |age: f64, happens: bool| if happens { 0.0 } else { age + tick.length.0 };
        let ages = self.ages;
        self.ages = Ages {
            competition: age(ages.competition, competes),
            service_io: age(ages.service_io, has_service_io),
            own_load: age(
                ages.own_load,
                has_service_io && fills_queue(tick) && self.ticks.last().is_some_and(fills_queue),
            ),
            completion: age(ages.completion, tick.disk.iops() > 0.0 || tick.in_flight == 0.0),
            model_change: ages.model_change + tick.length.0,
        };
    }

    /// Notes what the last second shows without any decision.
    fn observe(&mut self) {
        let Some(ticks) = self.latest(SECOND) else { return };
        let second = Tick::joined(ticks);
        let most_iops = ticks.iter().map(|tick| tick.services.load.iops()).fold(0.0, f64::max);
        self.learned.note_peak(second.disk);
        let Some(latency) = second.latency() else { return };
        let is_alone = self.ages.competition > second.length.0 && second.neighbours_share() < NOTABLE;
        if self.ages.competition < second.length.0 {
            self.own_latency = Seconds(self.own_latency.0.min(latency.0));
        }
        if second.services.load.iops() == 0.0 {
            return;
        }
        let known = self
            .learned
            .alone
            .or_else(|| is_alone.then(|| self.first_look.note(&second, latency, most_iops))?);
        if let Some(Seconds(known)) = known {
            // The figure falls quickly. It rises slowly, and never by a neighbour or a queue of the services' own.
            let most = if is_alone && second.depth() < 1.0 { 1.01 * known } else { known };
            self.learned.alone =
                Some(Seconds(latency.0.clamp(MARGIN * known, most).max(Seconds::millis(0.001).0)));
        }
    }

    /// Puts the model in force, or lifts it.
    fn switch(&mut self, tick: &Tick) -> Option<Decision> {
        let (Ages { competition, service_io, own_load, .. }, was_lifted) = (self.ages, self.is_queue_lifted);
        self.costs?;
        self.is_queue_lifted =
            competition > GONE[0].0 && own_load < if was_lifted { GONE[1].0 } else { TICK.0 / 2.0 };
        let reason = if self.is_queue_lifted && !was_lifted {
            Reason::OwnLoad
        } else if !self.is_guarding && competition < GONE[0].0 && service_io < GONE[0].0 {
            Reason::Competes
        } else if self.is_guarding && competition > GONE[usize::from(tick.services.wait < 1.0 - MARGIN)].0 {
            Reason::NeighboursQuiet
        } else if self.is_guarding && service_io > GONE[1].0 {
            Reason::ServicesIdle
        } else {
            return None;
        };
        (self.is_guarding, self.descent) = (reason == Reason::Competes, None);
        self.refit();
        Some(decided(reason, tick))
    }

    /// Moves the model towards what the disk does now.
    fn fit(&mut self) -> Option<Decision> {
        if self.ages.competition > GONE[0].0 {
            return self.probe.take().and_then(|probe| self.end_probe(probe));
        }
        match (self.full_second(), self.probe) {
            (Some(second), _) => self.lower_to(&second),
            (None, Some(probe)) => self.go_on_probing(probe),
            (None, None) => self.descend().or_else(|| self.start_probe()),
        }
    }

    fn refit(&mut self) {
        (self.costs, self.probe, self.ages.model_change) = (self.learned.costs(), None, 0.0);
        self.ticks.clear();
    }

    fn lower_to(&mut self, second: &Tick) -> Option<Decision> {
        let ratio = MARGIN * self.usage(second.disk);
        let is_known = self.learned.point_like(second.disk).is_some();
        // An open disk is full whenever a neighbour has it to itself, which is no news.
        if is_known && ratio * WORTHWHILE.powi(2) > 1.0 && !(self.is_guarding && self.is_heeded) {
            return None;
        }
        let before = self.limits();
        // Swap-out is submitted page by page and then merged, and iocost charges for what reaches the disk.
        self.learned.note_full(second.disk, second.neighbours.load.combined(second.disk, f64::min));
        self.refit();
        self.is_guarding = self.ages.service_io < GONE[1].0;
        if let Some(latency) = second.latency() {
            // What was just measured stays, whatever becomes of the descent.
            self.begin_descent(latency).points = self.learned.points.clone();
        }
        // The disk has just been measured. Only a deep fall is soon probed, since it may have been a passing fault.
        self.pause = PAUSES[usize::from(!is_known || ratio * STEP > 1.0)];
        (self.limits() != before).then(|| decided(Reason::Full, second))
    }

    /// Some disks are slow well before they are full. Each step is deeper than the last, so that few are needed.
    fn descend(&mut self) -> Option<Decision> {
        let ticks = self.latest(2 * SECOND)?;
        let slow: Vec<Tick> = ticks.iter().filter(|tick| self.is_slow(tick)).copied().collect();
        let (all, is_often) = (Tick::joined(ticks), slow.len() as f64 >= OFTEN * ticks.len() as f64);
        if !is_often || !self.is_held(&all) || !self.is_slow(&all) {
            self.descent = None;
            return None;
        }
        let latency = all.latency()?;
        let mix = Some(Tick::joined(&slow).disk).filter(|mix| !self.learned.is_under_floor(*mix))?;
        let share = self.learned.share_for(mix);
        // The budget keeps room for the services' own load, unless only a wrong model makes that look large.
        let [_, most] = all.services_shares();
        let least = LEAST_SHARE.max(share * self.usage(all.services.load).min(most) / (1.0 - NOTABLE));
        let has_halved = latency.0 <= self.begin_descent(latency).latency.0 / 2.0;
        let reason = if share <= least * WORTHWHILE {
            self.own_latency = latency;
            // A latency that fell with the load is worth the price. One that did not is not the neighbours' doing.
            if has_halved {
                return None;
            }
            // The mix shifts on the way down, and the points of that way would twist the model.
            self.learned.points = self.descent.take()?.points;
            self.refit();
            self.allow_share(mix, MARGIN);
            Reason::OwnLatency
        } else if all.services.wait > NOTABLE {
            // A service whose bursts wait for iocost would only wait longer.
            self.descent = None;
            return None;
        } else {
            self.allow_share(mix, share.powi(2).max(least));
            Reason::Slow
        };
        self.pause = PAUSES[1];
        self.refit();
        Some(decided(reason, &all))
    }

    fn begin_descent(&mut self, latency: Seconds) -> &mut Descent {
        self.descent.get_or_insert_with(|| Descent { latency, points: self.learned.points.clone() })
    }

    fn allow_share(&mut self, mix: Load, share: f64) {
        self.learned.allow(mix.scaled(share / self.learned.share_for(mix) / self.usage(mix)), share);
    }

    fn start_probe(&mut self) -> Option<Decision> {
        let ticks = self.latest(SECOND)?;
        let second = Tick::joined(ticks);
        let is_starved = self
            .latest(LONGEST_WINDOW)
            .is_some_and(|ticks| Tick::joined(ticks).services.wait > 1.0 - NOTABLE);
        let longest = match is_starved {
            true => PAUSES[0],
            false if self.learned.is_past_peak(second.disk.scaled(STEP / MARGIN)) => PAUSE_AT_PEAK,
            false => PAUSES[1],
        };
        if self.ages.model_change > self.pause.0.min(longest.0)
            && second.disk.bps() > 0.0
            && self.is_held(&second)
            && !ticks.iter().any(|tick| self.is_slow(tick))
        {
            self.probe = Some(Probe { boost: STEP, best: None });
        }
        None
    }

    /// A probe ends at the first slow tick. Once it has found room, it lets the disk fill to measure it.
    fn go_on_probing(&mut self, probe: Probe) -> Option<Decision> {
        let tick = *self.latest(1)?.first()?;
        let has_gained = probe.best.is_some_and(|best| MARGIN * self.usage(best.disk) > STEP);
        if self.is_slow(&tick) && (!has_gained || self.ticks.len() > 2 * SECOND) {
            return self.end_probe(probe).or(Some(decided(Reason::NoRoom, &tick)));
        }
        // A disk that was slow before it was full may take long to show that again. So may one whose parameters were given.
        let is_wary = self.learned.share_for(tick.disk) < MARGIN || self.learned.start().is_some();
        let ticks = self.latest(if is_wary { LONGEST_WINDOW } else { SECOND + SECOND / 2 })?;
        let calm = (!ticks.iter().any(|tick| self.is_slow(tick))).then(|| Tick::joined(ticks))?;
        if !self.is_held(&calm) {
            return self.end_probe(Probe { best: Some(calm), ..probe });
        }
        self.probe = Some(Probe { boost: probe.boost * probe.boost.min(2.0), best: Some(calm) });
        None
    }

    /// The margin under the most that stayed quick is allowed from now on, if that is worth it.
    fn end_probe(&mut self, probe: Probe) -> Option<Decision> {
        let gain = |best: &Tick| MARGIN * self.usage(best.disk);
        let best = probe.best.filter(|best| gain(best) > WORTHWHILE);
        if let Some(best) = &best {
            let share = (self.learned.share_for(best.disk) * gain(best)).min(MARGIN);
            self.learned.allow(best.disk.scaled(MARGIN), share);
        }
        let pause = if best.is_some() { self.pause.0.min(PAUSES[1].0) / 2.0 } else { 2.0 * self.pause.0 };
        self.pause = Seconds(pause.clamp(PAUSES[0].0, PAUSE_AT_PEAK.0));
        self.refit();
        best.map(|best| decided(Reason::Raised, &best))
    }
}

fn decided(reason: Reason, tick: &Tick) -> Decision {
    Decision { reason, load: tick.disk, latency: tick.latency() }
}
