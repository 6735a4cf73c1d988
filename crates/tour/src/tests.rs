//! The tour without a kernel. `make test-tour` checks what its pages claim.

use isobench_experiments::tour_calibration::TourCalibration;
use isobench_model::control_comparison::TrySizes;
use isobench_model::iocost::Model;
use isobench_model::profile::Profile;
use isobench_model::rig::RigError;
use isobench_model::sample::{Death, Group, Sample};
use isobench_model::scenario::{Name, Scenario};
use isobench_model::units::{Bytes, Seconds};
use proptest::prelude::*;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;

use crate::calibrated::Calibrated;
use crate::state::TourState;
use crate::threads::press;
use crate::{Book, view};

fn state<'a>(book: &'a Book, chapter: &str) -> TourState<'a> {
    let profile = Profile::standard();
    let calibration = TourCalibration {
        model: Model::from_values([3 << 30, 500_000, 500_000, 1 << 30, 200_000, 200_000]),
        device: (259, 0),
        cpus: 8,
        memory: profile.memory,
        balloon: Bytes(0),
        sizes: TrySizes::of(&profile),
    };
    let mut state = TourState::new(book, Calibrated(calibration), "a test", book.index_of(chapter).unwrap());
    settle(&mut state);
    state
}

/// Grants every request, and returns the last.
fn settle(state: &mut TourState) -> Option<Scenario> {
    std::iter::from_fn(|| state.next_request().inspect(|_| state.answered(Ok(())).unwrap())).last()
}

fn type_in(state: &mut TourState, keys: &str) {
    keys.chars().for_each(|key| press(state, KeyCode::Char(key)));
}

fn screen(state: &TourState, (width, height): (u16, u16)) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    view::draw(state, &mut buffer);
    let rows = buffer.content.chunks(width.max(1).into());
    rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>() + "\n").collect()
}

fn second() -> Sample {
    Sample { elapsed: Seconds(1.0), ..Sample::default() }
}

#[test]
fn each_page_fits_and_names_its_keys_and_each_key_writes_something() {
    let book = Book::open().unwrap();
    for chapter in &book.chapters {
        assert!(isobench_report::wrap(&chapter.text, 80).len() <= 6, "{}", chapter.name);
        for knob in &chapter.keys {
            let (mut state, (key, label)) = (state(&book, &chapter.name), knob.key_and_label());
            assert!(chapter.name == "playground" || chapter.text.contains(&format!("[{key}]")), "{key}");
            type_in(&mut state, if chapter.name == "playground" && "-+".contains(key) { "i" } else { "" });
            type_in(&mut state, &key.to_string());
            let shown = screen(&state, view::LEAST_SIZE);
            assert!(shown.contains(&format!("[{key}] {label}")) && shown.contains("q quit"), "{shown}");
            assert!(shown.contains("Writing to the kernel") && shown.contains("echo "), "{shown}");
        }
    }
}

#[test]
fn a_key_shows_only_the_lines_that_it_changes() {
    let book = Book::open().unwrap();
    let mut state = state(&book, "playground");
    let cases = [
        ("w", &["echo 100 > workload/io.weight", "echo 100 > system/io.weight"][..]),
        ("b", &["echo 0 > system/backup/cgroup.freeze"]),
        ("x", &["echo '259:0 rbps=805306368 wbps=268435456' > system/io.max"]),
        (
            "t",
            &[
                "echo '259:0 rbps=max wbps=max' > system/io.max",
                "echo '259:0 target=1000' > workload/io.latency",
            ],
        ),
        ("ll", &["echo 1 > system/leak/cgroup.kill"]),
        ("+", &[]),
    ];
    for (keys, lines) in cases {
        type_in(&mut state, keys);
        assert_eq!(state.lines, lines);
    }
}

#[test]
fn a_control_that_the_kernel_lacks_is_taken_back_with_the_reason() {
    let book = Book::open().unwrap();
    let mut state = state(&book, "9");
    type_in(&mut state, "i");
    let before = settle(&mut state).unwrap();
    type_in(&mut state, "t");
    state.next_request().unwrap();
    state.answered(Err(RigError::Failed("this kernel has no io.latency".to_owned()))).unwrap();
    assert_eq!(settle(&mut state).unwrap().setup, before.setup);
    assert!(screen(&state, view::LEAST_SIZE).contains("That did not work: this kernel has no io.latency."));

    type_in(&mut state, "r");
    state.next_request().unwrap();
    assert!(state.answered(Err(RigError::Failed("the disk is full".to_owned()))).is_err());
}

#[test]
fn a_chapter_replaces_only_a_service_that_is_dead_or_swapped_out() {
    let book = Book::open().unwrap();
    let mut state = state(&book, "memory");
    let (mut swapped, mut dead) = (second(), second());
    swapped.groups[Group::WORKLOAD].swap = Bytes::gib(1);
    dead.deaths.push(Death { workload: Name::SERVICE, cause: String::new(), by_watchdog: false });
    let instances = [second(), swapped, second(), dead].map(|sample| {
        state.see(sample);
        type_in(&mut state, "r");
        settle(&mut state).unwrap().workloads[&Name::SERVICE].instance
    });
    assert_eq!(instances, [0, 2, 2, 4]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn any_keys_at_any_size_end_with_the_knobs_in_force(
        keys in "[ -z]{0,40}", width in 0..130u16, height in 0..50u16, answers: u64,
    ) {
        let book = Book::open().unwrap();
        let mut state = state(&book, "playground");
        let mut is_asked = false;
        for (number, key) in keys.chars().enumerate() {
            press(&mut state, KeyCode::Char(key));
            is_asked |= state.next_request().is_some();
            if answers >> number & 1 == 1 && std::mem::take(&mut is_asked) {
                state.answered(Ok(())).unwrap();
            }
            state.see(second());
            screen(&state, (width, height));
        }
        if is_asked {
            state.answered(Ok(())).unwrap();
        }
        settle(&mut state);
        prop_assert!(state.is_in_force() && !state.is_setting_up());
    }
}
