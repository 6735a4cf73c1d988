//! Files that hold a disk's speeds, and no parameters. Their figures become the flags of a volume's caps.

use std::collections::BTreeMap;

use serde::Deserialize;

const FLAGS: [&str; 4] = ["--read-iops", "--read-bps", "--write-iops", "--write-bps"];
const SEASTAR_KEYS: [&str; 4] = ["read_iops:", "read_bandwidth:", "write_iops:", "write_bandwidth:"];

/// What to tell a user who gave such a file as a result, if `text` is of one.
pub fn advice(text: &str) -> Option<String> {
    let start = text.trim_start().trim_start_matches('{').trim_start();
    let (kind, figures) = if start.starts_with("\"fio version\"") {
        ("is the output of fio", of_fio(&serde_json::from_str(text).ok()?))
    } else if text.starts_with('[') || !text.lines().any(|line| line.trim_end() == "disks:") {
        return None;
    } else {
        let first = |key| text.lines().find_map(|line| line.trim().strip_prefix(key)?.trim().parse().ok());
        ("has the speeds that iotune measured, and these are its first disk's", SEASTAR_KEYS.map(first))
    };
    let flag = |(flag, figure): (&str, Option<u64>)| {
        format!("{flag} {}", figure.map_or("N".to_owned(), |figure| figure.to_string()))
    };
    let flags: Vec<String> = FLAGS.into_iter().zip(figures).map(flag).collect();
    Some(format!(
        "holds no parameters: it {kind}. In place of -r, give `isobench protect` or `isobench model`: {}",
        flags.join(" ")
    ))
}

#[derive(Deserialize)]
struct FioOutput {
    jobs: Vec<FioJob>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FioJob {
    jobname: String,
    #[serde(rename = "job options")]
    options: BTreeMap<String, String>,
    read: FioSpeed,
    write: FioSpeed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FioSpeed {
    iops: f64,
    bw_bytes: f64,
}

/// The best of fio's jobs at each figure. A job's clones count together, and random IOs go before sequential ones.
fn of_fio(output: &FioOutput) -> [Option<u64>; 4] {
    let best = |figure: fn(&FioJob) -> f64, only_random: bool| {
        let is_random =
            |job: &FioJob| job.options.get("rw").is_some_and(|pattern| pattern.starts_with("rand"));
        let mut totals = BTreeMap::<&str, f64>::new();
        for job in output.jobs.iter().filter(|job| !only_random || is_random(job)) {
            *totals.entry(&job.jobname).or_default() += figure(job);
        }
        totals.into_values().map(|total| total as u64).max().filter(|total| *total > 0)
    };
    let iops = |figure| best(figure, true).or_else(|| best(figure, false));
    [
        iops(|job| job.read.iops),
        best(|job| job.read.bw_bytes, false),
        iops(|job| job.write.iops),
        best(|job| job.write.bw_bytes, false),
    ]
}
