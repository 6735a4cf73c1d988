//! Both engines on a real file. Timing is checked only in ways that a slow machine cannot fail.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use isobench_model::dist::Direction;
use isobench_model::io_job::Pattern;
use isobench_model::units::Seconds;
use tempfile::tempdir;

use super::*;

const LOGICAL_BLOCK: Bytes = Bytes(4096);
const ENGINES: [(Engine, &str); 2] = [(Engine::Uring, "io_uring"), (Engine::Threads, "threads")];

pub fn small_job() -> IoJob {
    IoJob {
        direction: Direction::Read,
        pattern: Pattern::Random,
        file_size: Bytes::mib(1),
        block: Bytes::kib(4),
        jobs: 2,
        depth: 16,
        ramp: Seconds::millis(5.0),
        duration: Seconds::millis(30.0),
        tail: Seconds(0.0),
        skip: Bytes(0),
        iops_cap: None,
    }
}

#[test]
#[ignore = "needs direct IO and io_uring"]
fn each_engine_reads_and_writes_in_each_pattern() {
    let dir = tempdir().unwrap();
    for (engine, name) in ENGINES {
        for direction in [Direction::Read, Direction::Write] {
            for pattern in [Pattern::Sequential, Pattern::Random] {
                let job = IoJob { direction, pattern, block: Bytes(5000), ..small_job() };
                let outcome = run(dir.path(), &job, LOGICAL_BLOCK, engine).unwrap();
                assert_eq!((outcome.engine.as_str(), outcome.block), (name, Bytes::kib(8)));
                assert!(outcome.ios >= 8 && outcome.elapsed.0 >= 0.999 * job.duration.0, "{outcome:?}");
                assert!(Seconds(0.0) < outcome.latency_p50 && outcome.latency_p50 <= outcome.latency_p95);
                assert!(outcome.cpu.0.is_finite() && outcome.cpu.0 >= 0.0, "{outcome:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs direct IO and io_uring"]
fn only_writes_change_the_file_and_no_sector_repeats() {
    for (engine, _) in ENGINES {
        let dir = tempdir().unwrap();
        let contents_after = |direction| {
            run(dir.path(), &IoJob { direction, ..small_job() }, LOGICAL_BLOCK, engine).unwrap();
            fs::read(dir.path().join(FILE_NAME)).unwrap()
        };
        let made = contents_after(Direction::Read);
        assert!(contents_after(Direction::Read) == made);
        let written = contents_after(Direction::Write);
        assert!(written != made);
        assert_eq!(written.chunks(512).collect::<HashSet<_>>().len(), 2048);
    }
}

#[test]
#[ignore = "needs direct IO and io_uring"]
fn the_cap_holds_for_all_jobs_together() {
    let dir = tempdir().unwrap();
    let job = IoJob { jobs: 4, duration: Seconds(0.3), iops_cap: Some(200.0), ..small_job() };
    for (engine, _) in ENGINES {
        let start = std::time::Instant::now();
        let outcome = run(dir.path(), &job, LOGICAL_BLOCK, engine).unwrap();
        assert!(outcome.ios as f64 <= 200.0 * start.elapsed().as_secs_f64(), "{outcome:?}");
    }
}

#[test]
#[ignore = "needs direct IO and io_uring"]
fn a_short_read_is_an_error() {
    let dir = tempdir().unwrap();
    let plan = FittedJob::new(&small_job(), LOGICAL_BLOCK, Bytes::gib(1)).unwrap();
    let data = DataFile::open_or_create(dir.path(), plan.file_size, 4096).unwrap();
    data.file.set_len(0).unwrap();
    assert!(matches!(threads::run(&data, &plan), Err(IogenError::ShortIo { moved: 0, .. })));
    assert!(matches!(uring::run(&data, &plan), Err(IogenError::ShortIo { .. } | IogenError::NoUring(_))));
}

#[test]
#[ignore = "needs direct IO and io_uring"]
fn an_incomplete_file_is_replaced_and_removal_spares_the_rest() {
    let dir = tempdir().unwrap();
    let path = dir.path().join(FILE_NAME);
    fs::File::create(&path).unwrap().set_len(small_job().file_size.0).unwrap();
    fs::write(dir.path().join("iogen.dat.partial"), "interrupted").unwrap();
    fs::write(dir.path().join("other"), "kept").unwrap();
    for file_size in [Bytes::mib(1), Bytes::kib(8 * 1024 + 4)] {
        let job = IoJob { file_size, ..small_job() };
        run(dir.path(), &job, LOGICAL_BLOCK, Engine::Auto).unwrap();
        let made = fs::metadata(&path).unwrap();
        assert_eq!((made.len(), made.mode() & 0o777), (file_size.0, 0o600));
        assert!(fs::read(&path).unwrap().chunks(512).all(|sector| sector != [0; 512]));
    }
    remove_file(dir.path()).unwrap();
    remove_file(dir.path()).unwrap();
    let left: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["other"]);
}

#[test]
fn a_link_to_another_file_is_refused() {
    let job = IoJob { direction: Direction::Write, ..small_job() };
    let contents = vec![7; job.file_size.0 as usize];
    for hard in [false, true] {
        let dir = tempdir().unwrap();
        let (other, path) = (dir.path().join("other"), dir.path().join(FILE_NAME));
        fs::write(&other, &contents).unwrap();
        if hard { fs::hard_link(&other, &path) } else { symlink(&other, &path) }.unwrap();
        assert!(matches!(run(dir.path(), &job, LOGICAL_BLOCK, Engine::Auto), Err(IogenError::NotOurs(_))));
        assert!(matches!(remove_file(dir.path()), Err(IogenError::NotOurs(_))));
        assert!(fs::read(&other).unwrap() == contents);
    }
}

#[test]
fn a_file_too_large_is_refused_before_any_is_written() {
    let dir = tempdir().unwrap();
    let job = IoJob { file_size: Bytes(u64::MAX), ..small_job() };
    assert!(matches!(run(dir.path(), &job, LOGICAL_BLOCK, Engine::Auto), Err(IogenError::NoSpace { .. })));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}
