//! A cgroup's `io.stat`.

use isobench_model::dist::ReadWrite;
use isobench_model::kernel_stats::IO_STAT;
use isobench_model::units::Micros;

use crate::block::DeviceNumber;

/// A cgroup that does this share of what its cap allows is at that cap.
const REACHED: f64 = 0.9;

/// The totals of a cgroup and all below it, on one disk. The kernel leaves the counts out while all of them are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IoCounters {
    pub bytes: ReadWrite<u64>,
    pub ios: ReadWrite<u64>,
    discarded_bytes: u64,
    discards: u64,
    /// The share of iocost's budget that was used. It is there while iocost is on.
    pub usage: Option<Micros>,
    /// `wait`, `in_debt` and `delayed` also need `blkcg_debug_stats`.
    pub wait: Option<Micros>,
    pub in_debt: Option<Micros>,
    pub delayed: Option<Micros>,
    /// Only the root has this percentage, while iocost is on.
    pub vrate: Option<f64>,
}

impl IoCounters {
    /// The text is read by words, since some kernels end no line for a disk without IO.
    pub fn parse(text: &str, wanted: &[DeviceNumber]) -> Vec<(DeviceNumber, Self)> {
        let (mut all, mut is_wanted) = (Vec::<(DeviceNumber, Self)>::new(), false);
        for word in text.split_ascii_whitespace() {
            match (word.split_once('='), all.last_mut()) {
                (Some((key, value)), Some((_, counters))) if is_wanted => _ = counters.set(key, value),
                (Some(_), _) => {}
                (None, _) => {
                    let disk = DeviceNumber::parse(word).filter(|disk| wanted.contains(disk));
                    is_wanted = disk.is_some();
                    all.extend(disk.map(|disk| (disk, Self::default())));
                }
            }
        }
        all.shrink_to_fit();
        all
    }

    /// Picks one disk out of the file's text.
    pub fn on(disk: DeviceNumber, text: &str) -> Self {
        Self::parse(text, &[disk]).pop().map(|(_, counters)| counters).unwrap_or_default()
    }

    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        let count = value.parse().ok();
        match key {
            "rbytes" => self.bytes.0 = count?,
            "wbytes" => self.bytes.1 = count?,
            "rios" => self.ios.0 = count?,
            "wios" => self.ios.1 = count?,
            "dbytes" => self.discarded_bytes = count?,
            "dios" => self.discards = count?,
            "cost.usage" => self.usage = count.map(Micros),
            "cost.wait" => self.wait = count.map(Micros),
            "cost.indebt" => self.in_debt = count.map(Micros),
            "cost.indelay" => self.delayed = count.map(Micros),
            "cost.vrate" => self.vrate = value.parse().ok(),
            _ => {}
        }
        Some(())
    }

    pub fn all_ios(&self) -> u64 {
        self.ios.0.saturating_add(self.ios.1)
    }

    pub fn all_bytes(&self) -> u64 {
        self.bytes.0.saturating_add(self.bytes.1)
    }

    /// Whether these counters, over so many seconds, come near enough to a key of `io.max` to be held back by it.
    pub fn reaches(&self, key: &str, limit: u64, seconds: f64) -> bool {
        let counts =
            [("rbps", self.bytes.0), ("wbps", self.bytes.1), ("riops", self.ios.0), ("wiops", self.ios.1)];
        counts.iter().any(|(name, count)| *name == key && *count as f64 >= REACHED * limit as f64 * seconds)
    }

    /// The reads and writes that are not a child's.
    pub fn without(&self, child: &Self) -> Self {
        let less = |ours: ReadWrite<u64>, theirs: ReadWrite<u64>| {
            ReadWrite(ours.0.saturating_sub(theirs.0), ours.1.saturating_sub(theirs.1))
        };
        Self { bytes: less(self.bytes, child.bytes), ios: less(self.ios, child.ios), ..Self::default() }
    }

    /// The growth since `earlier`, or `None` if the counts were reset in between.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let both = |now: ReadWrite<u64>, then: ReadWrite<u64>| {
            Some(ReadWrite(now.0.checked_sub(then.0)?, now.1.checked_sub(then.1)?))
        };
        Some(Self {
            bytes: both(self.bytes, earlier.bytes)?,
            ios: both(self.ios, earlier.ios)?,
            discarded_bytes: self.discarded_bytes.checked_sub(earlier.discarded_bytes)?,
            discards: self.discards.checked_sub(earlier.discards)?,
            usage: time_since(self.usage, earlier.usage),
            wait: time_since(self.wait, earlier.wait),
            in_debt: time_since(self.in_debt, earlier.in_debt),
            delayed: time_since(self.delayed, earlier.delayed),
            vrate: self.vrate,
        })
    }

    /// The values in the order of [`IO_STAT`], as a sample holds them.
    pub fn in_order(&self) -> [Option<u64>; IO_STAT.len()] {
        let [in_debt, delayed, usage, wait] =
            [self.in_debt, self.delayed, self.usage, self.wait].map(|time| Some(time?.0));
        let Self { bytes, ios, discarded_bytes, discards, .. } = *self;
        let [dbytes, dios, rbytes, rios, wbytes, wios] =
            [discarded_bytes, discards, bytes.0, ios.0, bytes.1, ios.1].map(Some);
        let vrate = self.vrate.map(|vrate| vrate as u64);
        [in_debt, delayed, usage, vrate, wait, dbytes, dios, rbytes, rios, wbytes, wios]
    }
}

/// A counter that has only just appeared has no growth yet: iocost's come back with their old totals when it is turned on again.
pub(crate) fn time_since(now: Option<Micros>, then: Option<Micros>) -> Option<Micros> {
    now?.0.checked_sub(then?.0).map(Micros)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const DISK: DeviceNumber = DeviceNumber(8, 0);

    #[test]
    fn counters_become_growth_unless_they_are_new_or_began_anew() {
        let grown = |now, then| IoCounters::on(DISK, now).since(&IoCounters::on(DISK, then));
        let growth =
            grown("8:0 rbytes=900 wbytes=7 cost.vrate=80.50 cost.usage=5000", "8:0 rbytes=500").unwrap();
        assert_eq!((growth.bytes, growth.vrate, growth.usage), (ReadWrite(400, 7), Some(80.5), None));
        assert_eq!(grown("8:0 wbytes=1", "8:0 wbytes=7"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_disk_gets_its_own_counters_among_others(other in "(8:16|253:0)( (rbytes|cost.wait|x)=[0-9.]{0,22}){0,3}[ \n]", values: [u32; 11]) {
            let fields: String = IO_STAT.iter().zip(values).map(|(key, value)| format!(" {key}={value}")).collect();
            let counters = IoCounters::on(DISK, &format!("{other}8:0{fields}\n{other}"));
            prop_assert_eq!(counters.in_order(), values.map(|value| Some(value.into())));
        }
    }
}
