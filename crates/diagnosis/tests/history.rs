#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

use std::fs;

use isobench_diagnosis::history::{Episode, History, read};
use isobench_diagnosis::{Cause, Culprit};
use isobench_model::units::UnixTime;

fn episode(start: u64, name: &str) -> Episode {
    let culprits = vec![Culprit { name: "backup.service".into(), share: 0.9, party: None }];
    Episode {
        start: UnixTime(start),
        seconds: 10.0,
        name: name.into(),
        cgroup: format!("system.slice/{name}"),
        stalled: 0.5,
        cause: Cause::Journal,
        culprits,
    }
}

#[test]
fn the_file_never_grows_and_keeps_the_newest_episodes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/episodes");
    let mut history = History::open(&path).unwrap();
    assert!(History::open(&path).err().unwrap().to_string().contains("another isobench"));
    let size = fs::metadata(&path).unwrap().len();
    for start in 0..1030 {
        let id = history.new_id();
        history
            .write(id, start % 3, &episode(start, &"\u{1}".repeat(if start == 1029 { 255 } else { 1 })))
            .unwrap();
    }
    let kept = read(&path, UnixTime(0)).unwrap();
    assert_eq!(
        (kept.len(), kept[0].start, kept[1023].start, fs::metadata(&path).unwrap().len()),
        (1024, UnixTime(6), UnixTime(1029), size)
    );
    assert_eq!(read(&path, UnixTime(1035)).unwrap().len(), 5);
    drop(history);
    assert_eq!(History::open(&path).unwrap().new_id(), 1030);
}

#[test]
fn a_torn_update_leaves_the_one_before_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("episodes");
    let history = History::open(&path).unwrap();
    for (revision, seconds) in [(0, 10.0), (1, 20.0), (2, 30.0)] {
        history.write(0, revision, &Episode { seconds, ..episode(5, "db.service") }).unwrap();
    }
    assert_eq!(read(&path, UnixTime(0)).unwrap()[0].seconds, 30.0);
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("30.0", "90.0")).unwrap();
    assert_eq!(read(&path, UnixTime(0)).unwrap()[0].seconds, 20.0);
}

#[test]
fn the_first_format_opens_and_another_file_is_left_alone() {
    let first = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/history-format-1");
    assert_eq!(read(first.as_ref(), UnixTime(0)).unwrap(), [episode(1_800_000_000, "db.service")]);
    let other = tempfile::NamedTempFile::new().unwrap();
    fs::write(&other, "notes").unwrap();
    assert!(History::open(other.path()).err().unwrap().to_string().contains("not a history"));
    assert_eq!(fs::read(other).unwrap(), b"notes");
}

#[test]
fn a_copy_with_other_line_ends_or_no_padding_reads_the_same_and_is_not_recorded_in() {
    let (first, copy) = (include_str!("data/history-format-1"), tempfile::NamedTempFile::new().unwrap());
    let trimmed: String = first.lines().map(|line| line.trim_end().to_owned() + "\n").collect();
    for text in [first.replace('\n', "\r\n"), trimmed] {
        fs::write(&copy, text).unwrap();
        assert_eq!(read(copy.path(), UnixTime(0)).unwrap(), [episode(1_800_000_000, "db.service")]);
        assert!(History::open(copy.path()).is_err());
    }
}
