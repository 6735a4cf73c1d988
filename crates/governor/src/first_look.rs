//! What the services' IO shows of the disk's latency alone, until that is known.
//!
//! Their first IO may be a burst that fills the disk, and beside that latency no neighbour would ever seem slow.

use isobench_model::recipe::LONGEST_IO;
use isobench_model::units::Seconds;

use crate::tick::{TICK, Tick};

/// The latency is known after this much of the services' IO without a queue.
const KNOWN: Seconds = Seconds(2.0);
/// A busy service may never be without a queue, so a guess is made after this much with one.
const GUESSED: Seconds = Seconds(20.0);

pub(crate) struct FirstLook {
    lowest: Seconds,
    /// The services' IOs a second when the latency was last near that.
    iops: f64,
    calm: Seconds,
    busy: Seconds,
}

impl FirstLook {
    pub(crate) fn new() -> Self {
        Self { lowest: Seconds(f64::INFINITY), iops: 0.0, calm: Seconds(0.0), busy: Seconds(0.0) }
    }

    /// Takes each tick's last second if the services had the disk to themselves. Returns the latency once it is known.
    /// `most_iops` is of the services' busiest tick, since a burst may fill only a part of the second.
    pub(crate) fn note(&mut self, second: &Tick, latency: Seconds, most_iops: f64) -> Option<Seconds> {
        self.lowest = Seconds(self.lowest.0.min(latency.0));
        if latency.0 <= 2.0 * self.lowest.0 {
            self.iops = most_iops;
        }
        let time = if second.depth() < 1.0 { &mut self.calm } else { &mut self.busy };
        time.0 += TICK.0;
        (self.calm >= KNOWN).then(|| self.latency())
    }

    /// The services' own queue, and with it their latency, would shrink with their load.
    pub(crate) fn guess(&self, tick: &Tick) -> Seconds {
        let is_enough = self.calm.0 / KNOWN.0 + self.busy.0 / GUESSED.0 >= 1.0;
        let share = if is_enough { (tick.services.load.iops() / self.iops).min(1.0) } else { 0.0 };
        Seconds(share * self.latency().0)
    }

    fn latency(&self) -> Seconds {
        Seconds(self.lowest.0.min(LONGEST_IO.0))
    }
}
