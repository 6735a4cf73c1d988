//! When a flash disk completes each request.
//!
//! Requests are taken in order. A write is complete once it is in the buffer, which drains to flash in
//! the background, and more slowly beside reads. So reads are quick until writes outrun the drain. Then
//! the buffer fills, and reads wait behind the writes that do not fit.

use isobench_model::dist::Direction;
use isobench_model::units::{Bytes, Seconds};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const PAGE: Bytes = Bytes::kib(4);
/// The firmware favours reads for this long after the last one.
const READ_PRIORITY: Seconds = Seconds(1.0);
/// Taking a write into the buffer costs this share of a read.
const BUFFERING_COST: f64 = 0.1;
const STALL_SEED: u64 = 1;

/// As in iocost's model, an IO costs a fixed time and a time for its size.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// The IOs a second, of 4 KiB each.
    pub iops: f64,
    pub bps: Bytes,
}

impl Speed {
    fn cost(self, size: Bytes) -> f64 {
        self.iops.recip() + (size - PAGE).as_f64() / self.bps.as_f64()
    }
}

/// Fast flash that takes writes first. It is emptied into the slow flash while the buffer is empty.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    /// The size, as the time that the slow flash takes to write that much.
    pub size: Seconds,
    pub speedup: f64,
}

/// Pauses in which the disk completes nothing, at random times.
#[derive(Clone, Copy, Debug)]
pub struct Stalls {
    pub length: Seconds,
    /// The mean amount written between two stalls, as the time that the flash takes over it.
    pub after: Seconds,
}

#[derive(Clone, Copy, Debug)]
pub struct Design {
    pub read: Speed,
    pub write: Speed,
    /// The buffer's size, as the time that the flash takes to drain it without reads.
    pub buffer: Seconds,
    /// The share of its speed at which the buffer drains beside reads.
    pub drain_beside_reads: f64,
    /// The share of their speed that reads keep while the buffer drains.
    pub reads_beside_drain: f64,
    pub cache: Option<Cache>,
    pub stalls: Stalls,
}

/// Times are seconds since the disk started, and amounts are seconds of the flash's work.
pub struct Flash {
    design: Design,
    random: Xoshiro256PlusPlus,
    /// When the latest request completes. The amounts are as of then.
    clock: f64,
    reads_favoured_until: f64,
    buffered: f64,
    cached: f64,
    until_stall: f64,
}

impl Flash {
    pub fn new(design: Design) -> Self {
        Self {
            design,
            random: Xoshiro256PlusPlus::seed_from_u64(STALL_SEED),
            clock: 0.0,
            reads_favoured_until: 0.0,
            buffered: 0.0,
            cached: 0.0,
            until_stall: design.stalls.after.0,
        }
    }

    /// When a request that arrives at `now` completes. That is never before an earlier one.
    pub fn admit(&mut self, now: Seconds, direction: Direction, size: Bytes) -> Seconds {
        self.pass((now.0 - self.clock).max(0.0));
        match direction {
            Direction::Read => self.read(size),
            Direction::Write => self.write(size),
        }
        Seconds(self.clock)
    }

    fn read(&mut self, size: Bytes) {
        let pace = if self.buffered > 0.0 { self.design.reads_beside_drain } else { 1.0 };
        let time = self.design.read.cost(size) / pace;
        self.reads_favoured_until = self.clock + time + READ_PRIORITY.0;
        self.pass(time);
    }

    fn write(&mut self, size: Bytes) {
        let Design { read, write, buffer, cache, stalls, .. } = self.design;
        let work = write.cost(size);
        match cache.filter(|cache| self.cached + work <= cache.size.0) {
            Some(cache) => {
                self.cached += work;
                self.buffered += work / cache.speedup;
            }
            None => self.buffered += work,
        }
        self.pass(BUFFERING_COST * read.cost(size));
        self.pass(self.time_to_drain(self.buffered - buffer.0));

        self.until_stall -= work;
        if self.until_stall <= 0.0 {
            self.until_stall = stalls.after.0 * self.random.random_range(0.5..1.5);
            self.pass(stalls.length.0);
        }
    }

    fn time_left_favouring_reads(&self) -> f64 {
        (self.reads_favoured_until - self.clock).max(0.0)
    }

    fn time_to_drain(&self, work: f64) -> f64 {
        let pace = self.design.drain_beside_reads;
        let slowly = work.clamp(0.0, pace * self.time_left_favouring_reads());
        slowly / pace + (work - slowly).max(0.0)
    }

    fn pass(&mut self, time: f64) {
        let slow_time = time.min(self.time_left_favouring_reads());
        let work = slow_time * self.design.drain_beside_reads + (time - slow_time);
        let drained = work.min(self.buffered);
        self.buffered -= drained;
        self.cached = (self.cached - (work - drained)).max(0.0);
        self.clock += time;
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::dist::Direction::{Read, Write};

    use super::*;

    const PLAIN: Design = Design {
        read: Speed { iops: 4000.0, bps: Bytes::mib(32) },
        write: Speed { iops: 1000.0, bps: Bytes::mib(8) },
        buffer: Seconds(0.5),
        drain_beside_reads: 0.25,
        reads_beside_drain: 0.5,
        cache: None,
        stalls: Stalls { length: Seconds(0.0), after: Seconds(1.0) },
    };

    /// The IOPS of each second of a load that keeps the disk busy.
    fn saturate(flash: &mut Flash, direction: Direction, seconds: usize) -> Vec<u32> {
        let (start, mut counts) = (flash.clock, vec![0; seconds]);
        while let Some(count) =
            counts.get_mut((flash.admit(Seconds(0.0), direction, PAGE).0 - start) as usize)
        {
            *count += 1;
        }
        counts
    }

    /// The longest wait of a read, over 30 seconds of 200 reads a second beside so many writes.
    fn worst_read(design: Design, writes: u32) -> f64 {
        let (mut flash, mut worst) = (Flash::new(design), 0.0);
        for tick in 0..30_000 {
            let now = Seconds(f64::from(tick) / 1000.0);
            if tick % 1000 * writes % 1000 < writes {
                flash.admit(now, Write, PAGE);
            }
            if tick % 5 == 0 {
                worst = (flash.admit(now, Read, PAGE).0 - now.0).max(worst);
            }
        }
        worst
    }

    fn assert_near(counts: &[u32], expected: &[u32]) {
        let is_near = |(count, expected): (&u32, &u32)| count.abs_diff(*expected) <= expected / 50;
        assert!(counts.iter().zip(expected).all(is_near), "{counts:?}");
    }

    #[test]
    fn a_full_buffer_holds_writes_back_and_slows_reads_until_it_has_drained() {
        let mut flash = Flash::new(PLAIN);
        assert_near(&saturate(&mut flash, Write, 3), &[1500, 1000, 1000]);
        assert_near(&saturate(&mut flash, Read, 4), &[2000, 2000, 4000, 4000]);
    }

    #[test]
    fn reads_are_quick_until_writes_outrun_the_drain() {
        assert!(worst_read(PLAIN, 240) < 0.002);
        assert!(worst_read(PLAIN, 300) > 1.0);
    }

    #[test]
    fn a_cache_runs_out_and_comes_back_after_a_rest() {
        let cache = Some(Cache { size: Seconds(6.0), speedup: 3.0 });
        let mut flash = Flash::new(Design { cache, buffer: Seconds(0.001), ..PLAIN });
        for _ in 0..2 {
            assert_near(&saturate(&mut flash, Write, 4), &[3000, 3000, 1000, 1000]);
            flash.admit(Seconds(flash.clock + 7.0), Write, PAGE);
        }
    }

    #[test]
    fn stalls_come_at_the_same_places_every_time() {
        let design = Design { stalls: Stalls { length: Seconds(0.8), after: Seconds(1.0) }, ..PLAIN };
        let worst = worst_read(design, 100);
        assert!((0.79..0.81).contains(&worst) && worst == worst_read(design, 100), "{worst}");
    }
}
