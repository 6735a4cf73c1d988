//! The vrates that one shard may probe. Shards take the rungs of one ladder in turn, so that none
//! repeats another's vrate and each spans the whole range: a lost shard thins the sweep but leaves no gap.

use isobench_model::shard::Shard;

/// Between neighbouring rungs.
const STEP: f64 = 1.05;
/// For more shards than this the ladder gets finer, so that each can still close in on a knee.
const MOST_STEPS_APART: u32 = 3;

/// Highest first. They hang from `highest`, since `lowest` differs a little from machine to machine.
pub(super) fn vrates(shard: Shard, lowest: f64, highest: f64) -> Vec<f64> {
    let step = STEP.powf((f64::from(MOST_STEPS_APART) / f64::from(shard.count())).min(1.0));
    let rungs = (shard.number() - 1..).step_by(shard.count() as usize);
    let vrates = rungs.map(|rung| (100.0 * highest / step.powf(rung.into())).round() / 100.0);
    vrates.take_while(|vrate| *vrate >= lowest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shard_spans_the_range_and_none_shares_a_vrate() {
        for count in 1..=Shard::MOST {
            let mut all = Vec::new();
            for number in 1..=count {
                let own = vrates(Shard::new(number, count).unwrap(), 2.0, 125.0);
                let with_ends = [&[125.0], &own[..], &[2.0]].concat();
                assert!(with_ends.windows(2).all(|pair| pair[0] / pair[1] < 1.17), "{number}/{count}");
                assert!(own.iter().all(|vrate| !all.contains(vrate)), "{number}/{count}");
                all.extend(own);
            }
        }
    }
}
