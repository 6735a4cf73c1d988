//! The governor on simulated disks.

mod plant;

use isobench_governor::{Governor, Learned, Load, Mode, Party, Reason, TICK, Tick};
use isobench_model::iocost::Model;
use isobench_model::units::Seconds;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use self::plant::{
    CAPPED, COPY, DISTANT, Disk, FAST, FLASH, Felt, LOGGER, Neighbour, Plant, READER, ROTATIONAL, WRITER,
};

const DISKS: [Disk; 4] = [CAPPED, FAST, FLASH, ROTATIONAL];
const NEIGHBOURS: [Neighbour; 4] = [READER, COPY, WRITER, LOGGER];

fn share(ticks: &[Felt], holds: impl Fn(&Felt) -> bool) -> f64 {
    ticks.iter().filter(|felt| holds(felt)).count() as f64 / ticks.len() as f64
}

fn slow(ticks: &[Felt], disk: Disk) -> f64 {
    share(ticks, |felt| felt.latency > 3.0 * disk.base)
}

fn used(ticks: &[Felt]) -> f64 {
    ticks.iter().map(|felt| felt.used).sum::<f64>() / ticks.len() as f64
}

/// A governor that has seen the service alone, and then the neighbour for so many seconds.
fn beside(disk: Disk, neighbour: Neighbour, seconds: f64, seed: u64) -> Plant {
    let mut plant = Plant::new(disk, seed);
    plant.run(5.0);
    plant.neighbour = Some(neighbour);
    plant.run(seconds);
    plant
}

fn story(plant: &Plant) -> String {
    plant.decisions.iter().map(|decision| format!("{decision}\n")).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_new_neighbour_is_in_hand_within_ten_seconds_and_keeps_most_of_the_disk(
        disk in select(&DISKS[..]), neighbour in select(&NEIGHBOURS[..]), seed: u64,
    ) {
        let mut plant = beside(disk, neighbour, 10.0, seed);
        prop_assert!(slow(&plant.run(10.0), disk) < 0.3, "{}", story(&plant));
        plant.run(120.0);
        let settled = plant.run(600.0);
        prop_assert!(slow(&settled, disk) < 0.05, "{} {}", slow(&settled, disk), story(&plant));
        prop_assert!(used(&settled) > 0.75 * disk.cliff.min(1.0), "{} {}", used(&settled), story(&plant));
        // A write every ten seconds would be 2% of the ticks.
        prop_assert!(share(&settled, |felt| felt.wrote) < 0.02, "{}", story(&plant));
    }

    #[test]
    fn a_burst_of_the_services_own_at_the_start_hides_no_neighbour(
        disk in select(&DISKS[..]), neighbour in select(&NEIGHBOURS[..]), burst in 1.0..60.0, seed: u64,
    ) {
        let mut plant = Plant::new(disk, seed);
        plant.service = 2.0;
        plant.run(burst);
        (plant.neighbour, plant.service) = (Some(neighbour), 0.15);
        plant.run(10.0);
        prop_assert!(slow(&plant.run(10.0), disk) < 0.3, "{}", story(&plant));
    }

    #[test]
    fn a_disk_whose_latency_is_its_own_is_given_back_and_no_service_is_held_even_if_it_was_never_seen_idle(
        neighbour in select(&[READER, LOGGER][..]), depth in 2.0..32.0, service in 0.01..0.4, seed: u64,
    ) {
        let mut plant = Plant::new(DISTANT, seed);
        (plant.neighbour, plant.service) = (Some(Neighbour { depth, ..neighbour }), service);
        let free = used(&plant.run(TICK.0));
        let ticks = plant.run(500.0);
        prop_assert!(share(&ticks, |felt| felt.is_service_held) < 0.01, "{}", story(&plant));
        prop_assert!(used(&ticks) > 0.7 * free, "{} {}", used(&ticks) / free, story(&plant));
    }

    #[test]
    fn a_neighbour_that_was_seen_is_in_hand_within_two_seconds_also_after_others_and_a_restart(
        disk in select(&[CAPPED, FAST, ROTATIONAL][..]), first in select(&NEIGHBOURS[..]), second in select(&NEIGHBOURS[..]), seed: u64,
    ) {
        let mut plant = beside(disk, first, 60.0, seed);
        plant.neighbour = Some(second);
        plant.run(60.0);
        (plant.neighbour, plant.governor) = (None, Governor::new(plant.governor.learned().clone(), None));
        plant.run(30.0);
        prop_assert_eq!(plant.governor.mode(), Mode::Open);
        plant.neighbour = Some(first);
        plant.run(2.0);
        prop_assert!(slow(&plant.run(5.0), disk) < 0.3, "{}", story(&plant));
    }

    #[test]
    fn it_follows_a_disk_that_slows_down_and_recovers(
        disk in select(vec![CAPPED.at_speed(5.0), FAST]), neighbour in select(&NEIGHBOURS[..]), fall in select(&[0.5, 0.1][..]), seed: u64,
    ) {
        let mut plant = beside(disk, neighbour, 200.0, seed);
        plant.disk = disk.at_speed(fall);
        plant.run(15.0);
        prop_assert!(slow(&plant.run(200.0), disk) < 0.06, "{}", story(&plant));
        plant.disk = disk;
        plant.run(110.0);
        let recovered = used(&plant.run(10.0));
        prop_assert!(recovered > 0.75, "{recovered} {}", story(&plant));
    }

    #[test]
    fn each_party_gets_all_of_the_disk_while_the_other_is_away(
        disk in select(&DISKS[..]), neighbour in select(&NEIGHBOURS[..]), seed: u64,
    ) {
        let mut plant = beside(disk, neighbour, 60.0, seed);
        plant.service = 0.0;
        plant.run(25.0);
        prop_assert!(used(&plant.run(30.0)) > 0.95, "{}", story(&plant));
        (plant.neighbour, plant.service) = (None, 0.15);
        plant.run(3.0);
        let model = plant.governor.learned().model();
        plant.service = 2.0;
        plant.run(1.0);
        let peak = plant.run(60.0);
        prop_assert!(used(&peak) > 0.95 && share(&peak, |felt| felt.is_service_held) == 0.0, "{}", story(&plant));
        prop_assert_eq!(plant.governor.learned().model(), model);
    }

    #[test]
    fn an_hour_of_random_changes_never_takes_it_under_the_floor_or_starves_the_service(
        disk in select(&DISKS[..]),
        spells in prop::collection::vec((prop::option::weighted(0.8, select(&NEIGHBOURS[..])), 0.0..0.5, 0.3..1.0, 1.0..120.0), 60),
        seed: u64,
    ) {
        let (mut plant, mut all) = (Plant::new(disk, seed), Vec::new());
        for (neighbour, service, speed, seconds) in spells {
            (plant.neighbour, plant.service, plant.disk) = (neighbour, service * disk.cliff.min(1.0) / 2.0, disk.at_speed(speed));
            all.extend(plant.run(seconds));
            let (model, floor) = (plant.governor.limits().model, plant.governor.learned().floor());
            let allowed = [model.rrandiops, model.rbps, model.wrandiops, model.wbps];
            prop_assert!(allowed.into_iter().zip(floor.terms()).all(|(allowed, least)| allowed as f64 >= 0.999 * least));
        }
        let held = share(&all, |felt| felt.is_service_held);
        prop_assert!(held < 0.03 && slow(&all, disk) < 0.15, "{held} {}", slow(&all, disk));
    }
}

#[test]
fn a_device_that_stalls_teaches_nothing() {
    let mut plant = beside(CAPPED, READER, 60.0, 1);
    let model = plant.governor.learned().model();
    plant.is_stalled = true;
    plant.run(30.0);
    assert_eq!(plant.decisions.iter().filter(|decision| decision.reason == Reason::Stalled).count(), 1);
    assert_eq!(plant.governor.learned().model(), model);
}

#[test]
fn a_device_that_crawls_for_a_while_is_at_full_use_right_afterwards() {
    let mut plant = beside(FAST, READER, 60.0, 1);
    plant.disk = FAST.at_speed(0.01);
    plant.run(20.0);
    plant.disk = FAST;
    plant.run(2.0);
    let after = plant.run(5.0);
    assert!(used(&after) > 0.8, "{} {}", used(&after), story(&plant));
}

#[test]
fn a_device_that_falters_while_the_neighbour_pauses_does_not_starve_the_service_afterwards() {
    let mut plant = beside(FAST, COPY, 60.0, 1);
    (plant.neighbour, plant.is_in_debt) = (None, true);
    plant.run(3.0);
    (plant.disk, plant.service) = (FAST.at_speed(0.1), 1.5);
    plant.run(3.0);
    (plant.neighbour, plant.disk, plant.service) = (Some(COPY), FAST, 0.15);
    assert_eq!(share(&plant.run(10.0), |felt| felt.is_service_held), 0.0, "{}", story(&plant));
}

#[test]
fn a_service_that_fills_the_disk_by_itself_is_left_alone() {
    let mut plant = Plant::new(CAPPED, 1);
    plant.run(5.0);
    plant.service = 2.0;
    assert_eq!(share(&plant.run(300.0), |felt| felt.wrote), 0.0);
    assert_eq!(plant.governor.mode(), Mode::Learning);
}

#[test]
fn a_distant_disk_is_given_back_to_a_reader_with_little_loss() {
    let mut plant = Plant::new(DISTANT, 1);
    (plant.neighbour, plant.service) = (Some(READER), 0.01);
    let free = used(&plant.run(TICK.0));
    plant.run(200.0);
    assert!(used(&plant.run(300.0)) > 0.8 * free, "{}", story(&plant));
}

#[test]
fn a_service_that_grows_during_a_descent_is_soon_given_room() {
    let mut plant = Plant::new(DISTANT, 1);
    (plant.neighbour, plant.service) = (Some(READER), 0.01);
    plant.run(5.0);
    assert_eq!(plant.decisions.last().map(|decision| decision.reason), Some(Reason::Slow));
    plant.service = 0.5;
    plant.run(60.0);
    assert_eq!(share(&plant.run(60.0), |felt| felt.is_service_held), 0.0, "{}", story(&plant));
}

/// The disk is slow in every other tick, so it never shows what fills it.
#[test]
fn a_model_that_overcharges_the_services_writes_does_not_excuse_a_reader() {
    let start = Model::from_values([100 << 20, 2400, 2400, 100 << 20, 25, 25]);
    let mut governor = Governor::new(Learned::starting_from(Some(start)), Some(Seconds::millis(5.0)));
    let pages = |reads: f64, writes: f64| Load::from_terms([reads, reads * 4096.0, writes, writes * 4096.0]);
    let tick = |latency: f64| Tick {
        length: TICK,
        disk: pages(580.0, 20.0),
        read_time: Seconds(580.0 * TICK.0 * latency),
        write_time: Seconds(20.0 * TICK.0 * latency),
        in_flight: 600.0 * latency,
        services: Party { load: pages(80.0, 20.0), ..Party::default() },
        neighbours: Party { load: pages(500.0, 0.0), wait: 1.0, debt: 0.0 },
    };
    let first = [0.001, 0.02].repeat(10).into_iter().find_map(|latency| governor.step(tick(latency)));
    assert_eq!(first.map(|decision| decision.reason), Some(Reason::Slow));
}

#[test]
fn parameters_that_are_far_too_low_are_raised() {
    let mut plant = Plant::new(CAPPED, 1);
    let start = Model::from_values([2 << 20, 120, 120, 2 << 20, 120, 120]);
    (plant.governor, plant.neighbour) =
        (Governor::new(Learned::starting_from(Some(start)), None), Some(READER));
    assert!(used(&plant.run(5.0)) < 0.25);
    plant.run(55.0);
    assert!(used(&plant.run(60.0)) > 0.75, "{}", story(&plant));
}

#[test]
fn a_looser_target_leaves_a_writer_more_of_a_flash_disk() {
    let [usual, loose] = [None, Some(Seconds::millis(500.0))].map(|target| {
        let mut plant = Plant::new(FLASH, 1);
        plant.governor = Governor::new(Learned::default(), target);
        plant.run(5.0);
        plant.neighbour = Some(WRITER);
        used(&plant.run(300.0))
    });
    assert!(usual < 0.75 && loose > 0.8, "{usual} {loose}");
}

#[test]
fn a_disk_at_its_peak_is_seldom_probed_and_a_resize_is_still_found() {
    let mut plant = beside(CAPPED, COPY, 1200.0, 1);
    let writes = plant.run(1300.0).iter().filter(|felt| felt.wrote).count();
    assert!(writes <= 6, "{writes} {}", story(&plant));
    plant.disk = CAPPED.at_speed(2.0);
    plant.run(700.0);
    assert!(used(&plant.run(30.0)) > 0.75, "{}", story(&plant));
}

#[test]
fn swap_out_is_learned_as_the_large_writes_that_it_merges_into() {
    let [whole, paged] = [false, true].map(|submits_pages| {
        let mut plant = Plant::new(CAPPED, 1);
        plant.run(5.0);
        (plant.neighbour, plant.submits_pages) = (Some(WRITER), submits_pages);
        plant.run(5.0);
        plant.governor.limits()
    });
    assert!(whole.largest_io.is_some() && whole.model.rrandiops > 600, "{whole:?}");
    assert_eq!(paged, whole);
}

#[test]
fn a_leak_that_is_paying_off_its_debt_has_not_gone() {
    let mut plant = beside(CAPPED, WRITER, 30.0, 1);
    (plant.neighbour, plant.is_in_debt) = (None, true);
    plant.run(60.0);
    assert_eq!(plant.governor.mode(), Mode::Guarding);
    plant.is_in_debt = false;
    plant.run(25.0);
    assert_eq!(plant.governor.mode(), Mode::Open);
}
