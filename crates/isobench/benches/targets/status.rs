//! How long a reading of many cgroups takes. They are files in a made-up tree, since making real ones needs root.

use anyhow::Result;
use isobench_analysis::stats::median;

use crate::Bench;
use crate::files::{ISOBENCH, cost};

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/common/machine.rs"]
mod machine;

const ROUNDS: usize = 9;

pub fn status(bench: &mut Bench) -> Result<()> {
    let machine = machine::Machine::at(bench.fresh_dir("status")?)?;
    let (mut made, mut times) = (0, Vec::new());
    for count in [2000, 20_000] {
        for place in made..count {
            let slice = format!("pod{}.slice", place / 10);
            machine.cgroup(
                &if place % 10 == 0 { slice } else { format!("{slice}/unit{place}.scope") },
                100,
                0,
                place + 1,
            )?;
        }
        made = count;
        for command in ["status", "metrics"] {
            let costs = (0..ROUNDS)
                .map(|_| cost(ISOBENCH, &[command.as_ref(), "--root".as_ref(), &machine.0]))
                .collect::<Result<Vec<_>>>()?;
            let (millis, mib) = (
                median(costs.iter().map(|cost| cost.millis)),
                median(costs.iter().map(|cost| cost.peak_mib)),
            );
            println!("status: {command} on {count} cgroups takes {millis:.0} ms and {mib:.1} MiB");
            if count == 2000 {
                bench.at_most(&format!("status: {command} on 2,000 cgroups, ms"), millis, 100.0);
                bench.at_most(&format!("status: {command} on 2,000 cgroups, MiB"), mib, 30.0);
            }
            times.push(millis);
        }
    }
    bench.at_most(
        "status: time of 20,000 over that of 2,000",
        (times[2] / times[0]).max(times[3] / times[1]),
        12.0,
    );
    Ok(())
}
