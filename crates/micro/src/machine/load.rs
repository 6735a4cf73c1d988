//! Whether the run had the machine to itself.

use isobench_model::extension::{Warning, WarningKind};

use super::read;

const MAX_OTHERS_SHARE: f64 = 0.1;
/// The kernel charges whole ticks, so fewer than this prove nothing.
const MIN_TICKS: f64 = 20.0;

/// CPU time in clock ticks, summed over all CPUs.
#[derive(Debug, Default, PartialEq)]
pub struct CpuTimes {
    all: f64,
    /// The time spent in any task, or taken by the hypervisor.
    busy: f64,
    /// The time spent in this process and its reaped children.
    ours: f64,
}

impl CpuTimes {
    pub fn now() -> Self {
        let text = |path| read(path).unwrap_or_default();
        Self::parse(&text("/proc/stat"), &text("/proc/self/stat")).unwrap_or_default()
    }

    fn parse(machine: &str, process: &str) -> Option<Self> {
        fn numbers<const N: usize>(text: &str, skipped: usize) -> Option<[f64; N]> {
            let words = text.split_ascii_whitespace().skip(skipped).take(N);
            words.map(|word| word.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
        }
        let all @ [user, nice, system, .., stolen] = numbers::<8>(machine, 1)?;
        // The name, in brackets, may hold spaces.
        let ours = numbers::<4>(process.rsplit_once(')')?.1, 11)?;
        Some(Self { all: all.iter().sum(), busy: user + nice + system + stolen, ours: ours.iter().sum() })
    }

    pub fn disturbance_since(&self, before: &Self) -> Option<Warning> {
        let others = (self.busy - before.busy) - (self.ours - before.ours);
        let share = others / (self.all - before.all);
        (others >= MIN_TICKS && share > MAX_OTHERS_SHARE).then(|| Warning {
            kind: WarningKind::Unsteady,
            text: format!("other work took {:.0}% of the CPUs' time; measure again when idle", 100.0 * share),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_work_of_others_is_a_disturbance() {
        let after = |ours: u32| {
            let process = format!("7 (a) b) S 1 7 7 0 -1 4194304 9 9 0 0 10 10 {ours} 80 20 0");
            CpuTimes::parse("cpu  300 0 250 400 0 0 0 50 0 0\ncpu0 1", &process).unwrap()
        };
        assert_eq!(after(450).disturbance_since(&CpuTimes::default()), None);
        assert!(after(100).disturbance_since(&CpuTimes::default()).unwrap().text.contains("40%"));
        assert_eq!(CpuTimes::parse("cpu 1 2", ""), None);
    }
}
