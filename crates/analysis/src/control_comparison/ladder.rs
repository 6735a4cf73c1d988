//! Each control's settings from the loosest to the strictest, and the search for the first that meets the target.

use isobench_model::control::{BfqWeights, IoControl, Limits};
use isobench_model::control_comparison::{Configuration, ControlComparison, IocostBase, Stage};
use isobench_model::dist::Direction;
use isobench_model::iocost::{IocostParams, Model};
use isobench_model::scenario::Weights;
use isobench_model::units::{Bytes, Seconds};

use super::TOLERANCE;
use super::tally::Tally;

/// The rungs, as shares of iocost's model or of what the neighbour does alone.
const SHARES: [f64; 12] = [1.0, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2, 0.1, 0.05];
/// A linear model can understate a disk, so one that was measured here is also tried above its values.
const GENEROUS_SHARES: [f64; 3] = [1.5, 1.25, 1.1];
/// iocost holds the service back too, so it is left this many times what it uses alone, or half of the disk.
const HEADROOM: f64 = 2.0;
/// A neighbour that hardly reads, or hardly writes, gets no limit on that.
const NEGLIGIBLE_SHARE: f64 = 0.01;
const LEAST_LIMIT: Bytes = Bytes::kib(4);
const LATENCY_HALVINGS: i32 = 7;
const BFQ: [(u32, u32); 3] = [(Weights::PROTECTED.io, Weights::NEIGHBOUR.io), (10_000, 10), (10_000, 1)];

/// What a control is tuned by.
pub(super) struct Baselines<'a> {
    pub comparison: &'a ControlComparison,
    pub alone: Tally<'a>,
    pub neighbour: Tally<'a>,
}

pub(super) enum Tuning {
    Try(usize, IoControl),
    Chosen(IoControl),
}

/// The loosest of the first `rungs` that passes, or `rungs` if none does. The error is the rung to try next.
fn bisect(rungs: usize, mut passes: impl FnMut(usize) -> Option<bool>) -> Result<usize, usize> {
    let (mut low, mut high) = (0, rungs);
    while low < high {
        let middle = (low + high) / 2;
        match passes(middle).ok_or(middle)? {
            true => high = middle,
            false => low = middle + 1,
        }
    }
    Ok(high)
}

impl<'a> Baselines<'a> {
    pub fn of(comparison: &'a ControlComparison) -> Option<Self> {
        let tally = |configuration| Some(Tally::of(&[comparison.window(Stage::Baseline, configuration)?]));
        Some(Self {
            comparison,
            alone: tally(Configuration::Alone)?,
            neighbour: tally(Configuration::NeighbourAlone)?,
        })
    }

    fn target(&self) -> f64 {
        self.comparison.options.p99.map_or(TOLERANCE * self.alone.latency(99.0), |given| given.0)
    }

    fn ladder(&self, control: Configuration) -> Vec<IoControl> {
        match (control, &self.comparison.iocost) {
            (Configuration::Iocost, Some(IocostBase { params, flushiops })) => {
                let floor = (HEADROOM * self.load_on(params)).min(0.5);
                let at = |share: f64| {
                    let params = IocostParams {
                        model: Model::from_values(
                            params.model.scaled(share).values().map(|value| value.max(1)),
                        ),
                        ..*params
                    };
                    flushiops.map_or(IoControl::Cost(params), |whole| IoControl::CostWithFlushes {
                        params,
                        flushiops: (whole as f64 * share).ceil() as u64,
                    })
                };
                let generous =
                    GENEROUS_SHARES.into_iter().filter(|_| self.comparison.options.iocost.is_none());
                generous.chain(SHARES).filter(|share| *share >= floor).map(at).collect()
            }
            (Configuration::IoMax, _) => {
                // A limit at the mean would already halve a neighbour that reads and writes in turns.
                let rates = [Direction::Read, Direction::Write].map(|way| {
                    match self.comparison.options.pair.may_have_phases() {
                        true => self.neighbour.rate_in_phase(way),
                        false => self.neighbour.neighbour(|usage| usage.bytes.get(way).as_f64()),
                    }
                });
                let at = |share: f64| {
                    let [rbps, wbps] = rates.map(|rate| {
                        (rate > NEGLIGIBLE_SHARE * (rates[0] + rates[1]))
                            .then(|| Bytes::from_f64(share * rate).max(LEAST_LIMIT))
                    });
                    IoControl::Max(Limits { rbps, wbps })
                };
                let mut ladder = SHARES.map(at).to_vec();
                ladder.dedup();
                ladder
            }
            (Configuration::IoLatency, _) => {
                let at = |halvings| {
                    IoControl::Latency(Seconds((self.target() * 0.5f64.powi(halvings)).max(1e-6)).micros())
                };
                (0..LATENCY_HALVINGS).map(at).collect()
            }
            (Configuration::Bfq, _) => {
                BFQ.map(|(service, neighbour)| IoControl::Bfq(BfqWeights { service, neighbour })).to_vec()
            }
            _ => vec![IoControl::None],
        }
    }

    /// About how much of what these parameters allow the service uses alone.
    fn load_on(&self, IocostParams { model, qos }: &IocostParams) -> f64 {
        let by_model = self.alone.service(|usage| {
            usage.ios.0 as f64 / model.rrandiops as f64
                + usage.ios.1 as f64 / model.wrandiops as f64
                + usage.bytes.0.as_f64() / model.rbps as f64
                + usage.bytes.1.as_f64() / model.wbps as f64
        });
        by_model / (qos.min / 100.0)
    }

    /// Where no rung meets the target, the search takes the loosest that does about as well as the best.
    pub fn tune(&self, control: Configuration) -> Tuning {
        if let Some(first) = self.comparison.window(Stage::Round(0), control) {
            return Tuning::Chosen(first.spec.control);
        }
        let ladder = self.ladder(control);
        let p99 = |rung: usize| {
            let tally = Tally::of(&[self.comparison.window(Stage::Tuning(rung), control)?]);
            Some(if tally.keeps_up_with(&self.alone) { tally.latency(99.0) } else { f64::INFINITY })
        };
        let (mut best, mut lowest) = (0, f64::INFINITY);
        let meeting = bisect(ladder.len(), |rung| {
            let found = p99(rung)?;
            if found < lowest {
                (best, lowest) = (rung, found);
            }
            Some(found <= self.target())
        });
        let chosen = meeting.and_then(|rung| match rung < ladder.len() {
            true => Ok(rung),
            false => bisect(best, |rung| Some(p99(rung)? <= TOLERANCE * lowest)),
        });
        chosen.map_or_else(|rung| Tuning::Try(rung, ladder[rung]), |rung| Tuning::Chosen(ladder[rung]))
    }
}
