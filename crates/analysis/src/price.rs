//! What a solution costs: the throughput that it gives up, at the load where that is most.

use isobench_model::dist::{Direction, ReadWrite};
use isobench_model::iocost::Model;
use isobench_model::tune::{Solution, TuneResult};

const PAGE_BYTES: f64 = 4096.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    /// The share that is lost of what the disk did with iocost off, under `load`.
    pub share: f64,
    /// No load is named where none loses more than the scale itself takes from all.
    pub load: Option<String>,
    /// The most that any IO size can lose, where none between the smallest and the largest was measured.
    pub bound: Option<f64>,
    /// The most that reads lose, where they have a scale of their own.
    pub reads: Option<f64>,
}

impl Price {
    pub fn of(result: &TuneResult, solution: &Solution) -> Self {
        let checks = &result.measured.model_checks;
        let scales = ReadWrite::from_fn(|direction| solution.max_scale(direction));
        // The mixed load gives each direction half of the time.
        let scale_of =
            |way: Option<Direction>| way.map_or(scales.0.midpoint(scales.1), |way| *scales.get(way));
        let modelled = checks.iter().map(|check| {
            (1.0 - scale_of(check.direction()) / check.ratio, check.direction(), check.load.as_str())
        });
        let peaks = result.verification_of(solution).into_iter().flat_map(|latest| &latest.peaks);
        let verified = peaks.map(|peak| {
            let (direction, load) = load_of(&peak.name);
            (peak.cost(), direction, load)
        });
        let losses: Vec<_> = modelled.chain(verified).filter(|(share, ..)| *share <= 1.0).collect();

        let (least, plain) = (scales.0.min(scales.1), |scale: f64| (1.0 - scale).max(0.0));
        let worst =
            losses.iter().filter(|(share, ..)| *share > plain(least)).max_by(|a, b| a.0.total_cmp(&b.0));
        let share = worst.map_or(plain(least), |(share, ..)| *share);
        let bound = 1.0 - least * least_share_allowed(result.measured.base.model);
        let of_reads = losses.iter().filter(|(_, direction, _)| *direction == Some(Direction::Read));
        Self {
            share,
            load: worst.map(|(.., load)| (*load).to_owned()),
            bound: (checks.is_empty() && bound > share).then_some(bound),
            reads: solution
                .read_scale
                .map(|_| of_reads.map(|(share, ..)| *share).fold(plain(scales.0), f64::max)),
        }
    }
}

fn load_of(peak: &str) -> (Option<Direction>, &str) {
    match peak {
        "rrandiops" => (Some(Direction::Read), "random 4 KiB reads"),
        "wrandiops" => (Some(Direction::Write), "random 4 KiB writes"),
        "rbps" => (Some(Direction::Read), "large sequential reads"),
        "wbps" => (Some(Direction::Write), "large sequential writes"),
        other => (None, other),
    }
}

/// iocost adds an IO's fixed cost to its cost by size. A disk may reach both its peaks at once, at the
/// size where they meet, and there the model allows least of what it can do.
fn least_share_allowed(model: Model) -> f64 {
    let share = |bps: u64, iops: u64| (2.0 - (PAGE_BYTES * iops as f64 / bps as f64).min(1.0)).recip();
    let Model { rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops } = model;
    share(rbps, rseqiops.min(rrandiops)).min(share(wbps, wseqiops.min(wrandiops)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separate_caps_lose_most_where_they_meet() {
        // 4000 IOPS meet 125 MiB/s at 32 KiB, where an IO costs 15 pages and not 8.
        let model = Model::from_values([125 << 20, 4000, 4000, 125 << 20, 4000, 4000]);
        assert!((least_share_allowed(model) - 8.0 / 15.0).abs() < 1e-12);
    }
}
