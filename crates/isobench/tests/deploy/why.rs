use std::path::Path;

use crate::common::Scratch;

#[test]
fn why_watches_this_machine_and_knows_its_processes() {
    let (scratch, own) = (Scratch::new(), std::process::id());
    let answer = scratch.json(&format!("why {own} --seconds 1 -o why.html"));
    assert!(
        answer["targets"].as_array().unwrap().len() == 1 && answer["seconds"].as_f64() >= Some(1.0),
        "{answer}"
    );
    assert!(String::from_utf8(scratch.bytes("why.html")).unwrap().contains("Who stalls whom"));
    scratch.fail("why no-such-service --seconds 1", 1, "that is running");
    scratch.fail("why -o why.txt", 2, ".html or .pdf");
    scratch.fail("why --seconds 0", 2, "from 1 to 3600");
}

#[test]
fn earlier_stalls_are_listed_from_the_history() {
    let scratch = Scratch::new();
    scratch.fail("why --since 12h --history none", 1, "metrics --listen");
    scratch.write("notes", "x");
    scratch.fail("why --since 12h --history notes", 1, "notes is not a history");

    let (path, now) = (scratch.path("h"), std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let first = Path::new(env!("CARGO_MANIFEST_DIR")).join("../diagnosis/tests/data/history-format-1");
    let mut episode = isobench_diagnosis::history::read(&first, Default::default()).unwrap().remove(0);
    episode.start.0 = now - 7200;
    isobench_diagnosis::history::History::open(&path).unwrap().write(0, 0, &episode).unwrap();
    assert!(
        scratch
            .succeed("why db --since 12h --history h")
            .stdout
            .contains("10 s  db.service  50%      journal  backup.service (90%)")
    );
    for flags in ["--since 1h", "web --since 12h"] {
        assert!(
            scratch.succeed(&format!("why {flags} --history h")).stdout.starts_with("No stall was recorded")
        );
    }
}
