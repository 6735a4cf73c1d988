//! `page-fault`: first touches of pages, each checked against the kernel's count.

use std::time::Duration;

use isobench_model::units::Bytes;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;
use rustix::param::page_size;

use super::scratch::Scratch;
use crate::error::Unable;
use crate::harness::{Harness, sample};
use crate::os::{Mapping, Usage};
use crate::reading::Check;
use crate::timing::timed;

const MINOR_PAGES: usize = 4096;
const FILE_SIZE: Bytes = Bytes::mib(32);
const WINDOW_MILLIS: u64 = 80;
const FAULT_TOLERANCE: f64 = 0.02;

pub fn measure(harness: &mut Harness) -> Result<(), Unable> {
    for _ in harness.rounds.clone() {
        minor(harness)?;
    }
    if let Err(unable) = major(harness) {
        harness.skip("major", unable);
    }
    Ok(())
}

/// The first write to a page of anonymous memory, with the kernel's zeroing of it.
fn minor(harness: &mut Harness) -> Result<(), Unable> {
    let write_to_each_page = || {
        let mut memory = Mapping::small_pages(Bytes((MINOR_PAGES * page_size()) as u64))?;
        // `times` is written now, so that it takes no faults of its own later.
        let mut times = vec![Duration::MAX; MINOR_PAGES];
        let before = Usage::now();
        for (time, byte) in times.iter_mut().zip(memory.bytes().iter_mut().step_by(page_size())) {
            // SAFETY: the pointer comes from a live mutable reference.
            *time = timed(|| unsafe { std::ptr::write_volatile(byte, 1) }).0;
        }
        Ok((times, before.growth().minor_faults))
    };
    // The first pass has a hypervisor back the pages that the second then gets.
    let (times, faults) = write_to_each_page().and_then(|_| write_to_each_page())?;
    let check = Check::within(FAULT_TOLERANCE, "minor faults", times.len() as u64, faults);
    harness.record(harness.singles("minor", times).checked(check));
    Ok(())
}

/// The first read of a page of an evicted file, in random order.
fn major(harness: &mut Harness) -> Result<(), Unable> {
    let mut scratch = Scratch::create(harness.settings.folder(), FILE_SIZE)?;
    scratch.grow_to(FILE_SIZE, Duration::MAX)?;
    let mut offsets: Vec<usize> = (0..FILE_SIZE.0 as usize).step_by(page_size()).collect();
    for round in harness.rounds.clone() {
        scratch.evict()?;
        offsets.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(round.into()));
        let mut memory = Mapping::of_file(&scratch.file, FILE_SIZE)?;
        let (bytes, mut touched, before) = (memory.bytes(), 0, Usage::now());
        let times = sample(harness.window(WINDOW_MILLIS), offsets.len(), || {
            let byte = &bytes[offsets[touched]];
            touched += 1;
            // SAFETY: the pointer comes from a live reference.
            Ok(timed(|| unsafe { std::ptr::read_volatile(byte) }).0)
        })?;
        let check =
            Check::within(FAULT_TOLERANCE, "major faults", touched as u64, before.growth().major_faults);
        harness.record(harness.singles("major", times).checked(check));
    }
    Ok(())
}
