//! The probes behind a result's series, the failed ones too.

use isobench_model::series::{Point, SeriesName};
use isobench_model::tune::{Ladder, Measurements};

use crate::stats::median;
use crate::tune::cliff::Cliff;

/// The least step, in MOF, for a disk that offloads so little that its ladder has no height.
const MIN_STEP: f64 = 0.01;
/// A merge rescales vrates, and resctl-bench may change a number's last digit.
const SAME_VRATE: f64 = 1e-4;

#[derive(Clone, Copy, Debug)]
pub struct LadderProbe {
    pub vrate: f64,
    /// aMOF-delta; `None` if no footprint was protected.
    pub gap: Option<f64>,
    /// The distance from one footprint that the probe tried to the next, in the unit of MOF.
    pub step: f64,
}

pub struct Probes {
    /// Every probe, by rising vrate.
    pub all: Vec<LadderProbe>,
    pub ladder: Ladder,
    /// The median step, which is the unit of the priors.
    pub step: f64,
}

pub fn step_at(ladder: Ladder, mof: f64) -> f64 {
    ((mof - ladder.floor) / f64::from(ladder.rungs.max(1))).max(MIN_STEP)
}

impl Probes {
    /// A probe with a MOF and no aMOF-delta failed.
    pub fn of(measured: &Measurements) -> Self {
        let ladder = measured.ladder.unwrap_or_default();
        let mut gaps = measured.samples_of(SeriesName::AmofDelta).iter().peekable();
        let probe = |mof: &Point| {
            while gaps.next_if(|gap| gap.x < mof.x - SAME_VRATE).is_some() {}
            let gap = gaps.next_if(|gap| gap.x <= mof.x + SAME_VRATE).map(|gap| gap.y);
            LadderProbe { vrate: mof.x, gap, step: step_at(ladder, mof.y) }
        };
        let all: Vec<LadderProbe> = measured.samples_of(SeriesName::Mof).iter().map(probe).collect();
        Self { step: median(all.iter().map(|probe| probe.step)).max(MIN_STEP), all, ladder }
    }

    /// A probe is past the cliff once half of its ladder is lost.
    pub fn cliff(&self) -> Cliff {
        let half = f64::from(self.ladder.rungs) / 2.0;
        let passed = |probe: &LadderProbe| probe.gap.is_some_and(|gap| (gap / probe.step).round() < half);
        Cliff::of(self.all.iter().map(|probe| (probe.vrate, passed(probe))))
    }

    /// The vrates of the probes that protected a footprint.
    pub fn passing(&self) -> Vec<f64> {
        self.all.iter().filter(|probe| probe.gap.is_some()).map(|probe| probe.vrate).collect()
    }
}
