//! What a stored model does to a made-up machine when the daemon ends.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

mod made_up;

use isobench_daemon::learned_file::LearnedFile;
use isobench_daemon::{Report, State, leave_fixed};
use isobench_governor::Mode;

use self::made_up::MadeUp;

const LEARNED: &str = "var/lib/isobench/learned.json";
const FORMAT_1: &str = include_str!("data/learned-format-1.json");
const BACKUPS_MAX: &str = "sys/fs/cgroup/system.slice/backup.service/io.max";

/// Returns the mode that the disk was left in.
fn left(change: impl Fn(&MadeUp), check: impl Fn(&MadeUp)) -> Mode {
    let folder = tempfile::tempdir().unwrap();
    let machine = MadeUp::at(folder.path().to_owned(), 1);
    machine.write(LEARNED, FORMAT_1);
    change(&machine);
    leave_fixed(&machine.0, |_| ()).unwrap();
    check(&machine);
    let report = Report::read(&machine.0).unwrap().disks.pop().unwrap();
    assert_eq!((report.state, report.error), (State::Stopped, None));
    report.mode
}

#[test]
fn a_file_of_format_1_gives_its_disk_the_model_and_the_limits() {
    let check = |machine: &MadeUp| {
        let model = isobench_telemetry::counters::labelled::<f64>(
            &machine.read("sys/fs/cgroup/io.cost.model"),
            "8:0",
            "rrandiops",
        );
        assert!((model.unwrap() - 540.0).abs() < 5.0, "{model:?}");
        assert_eq!(
            ["max_sectors_kb", "nr_requests"]
                .map(|name| machine.read(&format!("sys/block/sd0/queue/{name}"))),
            ["64", "8"]
        );
        assert!(machine.read(BACKUPS_MAX).starts_with("8:0 wbps="));
    };
    assert_eq!(left(|_| (), check), Mode::Guarding);
}

#[test]
fn an_admins_limits_stay() {
    let files = [("sys/block/sd0/queue/max_sectors_kb", "32"), (BACKUPS_MAX, "8:0 rbps=max wbps=99000000")];
    left(
        |machine| files.iter().for_each(|(name, text)| machine.write(name, text)),
        |machine| files.iter().for_each(|(name, text)| assert_eq!(machine.read(name), *text)),
    );
}

#[test]
fn what_was_learned_is_never_used_for_another_disk() {
    for (ours, other) in [("serial0", "serial9"), ("Acme", "Other"), ("1073741824", "2147483648")] {
        assert_eq!(
            left(|machine| machine.write(LEARNED, &FORMAT_1.replace(ours, other)), |_| ()),
            Mode::Learning
        );
    }
}

#[test]
fn a_file_that_is_damaged_or_newer_is_named_and_strangles_nothing() {
    let texts = [
        &FORMAT_1[..200],
        "",
        &FORMAT_1.replace("540.0", "-1"),
        &FORMAT_1.replace("\"format_version\": 1", "\"format_version\": 2"),
    ];
    for text in texts {
        let is_named = |machine: &MadeUp| {
            assert!(LearnedFile::load(&machine.0).unwrap_err().to_string().contains("learned.json"))
        };
        assert_eq!(left(|machine| machine.write(LEARNED, text), is_named), Mode::Learning);
    }
}

#[test]
fn a_file_that_an_editor_saved_reads_the_same() {
    let text = format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"));
    assert_eq!(left(|machine| machine.write(LEARNED, &text), |_| ()), Mode::Guarding);
}
