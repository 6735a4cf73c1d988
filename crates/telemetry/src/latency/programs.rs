//! The two BPF programs: one stamps a request when it is issued, one counts it when it completes.
//!
//! A disk's requests are a fixed pool, so a stamp's entry is made once and then overwritten in
//! place. Lookups take no lock, and the completion program does nothing else to the map, so an
//! interrupt can never find a bucket locked and lose a completion. When the pool is replaced, as by
//! a change of scheduler, the map evicts the least recently used entries.

use std::os::fd::{AsFd, BorrowedFd};

use isobench_model::io_latency::BUCKETS;

use super::asm::Arithmetic::{Add, And, Divide, Multiply, Subtract};
use super::asm::Comparison::{Above, AtLeast, Below, Equal, NotEqual};
use super::asm::Register::{self, Frame, R0, R1, R2, R3, R4, R6, R7, R8, R9};
use super::asm::Width::{U32, U64};
use super::asm::{Assembler, Helper, Instruction};
use super::counters::Counters;
use super::layout::{Layout, Tracepoint};

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub major: u32,
    pub minor: u32,
}

/// The low byte of a request's flags is its operation: 0 to read, 1 to write, more for the rest.
const OPERATION_MASK: i32 = 0xff;
const WRITE: i32 = 1;
/// The stamp of a request that is not in flight.
const NO_STAMP: i32 = 0;

const ARGUMENTS: Register = R1;
const REQUEST: Register = R6;
const DIRECTION: Register = R7;
const BYTES_LEFT: Register = R8;
const TIME: Register = R9;

const STACK_KEY: i16 = -8;
const STACK_VALUE: i16 = -16;

/// A requeued request is stamped again, so its latency is that of its last attempt.
pub fn on_issue(layout: &Layout, disk: Disk, stamps: BorrowedFd) -> Vec<Instruction> {
    let mut asm = Assembler::default();
    select_request(&mut asm, layout, &layout.issue, disk);
    asm.call(Helper::MonotonicNanos);
    asm.set(TIME, R0);

    asm.store(U64, Frame, STACK_KEY, REQUEST);
    look_up(&mut asm, stamps, STACK_KEY);
    let unseen = asm.jump_if(R0, Equal, 0);
    asm.store(U64, R0, 0, TIME);
    let stamped = asm.jump();

    asm.land(unseen);
    asm.store(U64, Frame, STACK_VALUE, TIME);
    asm.set_map(R1, stamps);
    asm.set_stack_address(R2, STACK_KEY);
    asm.set_stack_address(R3, STACK_VALUE);
    asm.set(R4, 0);
    asm.call(Helper::MapUpdate);
    asm.land(stamped);
    asm.finish()
}

pub fn on_complete(layout: &Layout, disk: Disk, stamps: BorrowedFd, counters: &Counters) -> Vec<Instruction> {
    let mut asm = Assembler::default();
    select_request(&mut asm, layout, &layout.complete, disk);
    // A request can complete in parts. The last one counts.
    asm.load(U64, R2, ARGUMENTS, layout.completed_bytes);
    asm.return_if(R2, Below, BYTES_LEFT);

    asm.store(U64, Frame, STACK_KEY, REQUEST);
    look_up(&mut asm, stamps, STACK_KEY);
    asm.return_if(R0, Equal, 0);
    asm.load(U64, TIME, R0, 0);
    asm.return_if(TIME, Equal, NO_STAMP);
    asm.set(R1, NO_STAMP);
    asm.store(U64, R0, 0, R1);

    asm.call(Helper::MonotonicNanos);
    // This clock can step back by nanoseconds while the kernel adjusts it.
    let forward = asm.jump_if(R0, AtLeast, TIME);
    asm.set(R0, TIME);
    asm.land(forward);
    asm.compute(Subtract, R0, TIME);
    asm.set(TIME, R0);

    asm.call(Helper::CurrentCpu);
    asm.compute(And, R0, counters.shard_mask() as i32);
    asm.store(U32, Frame, STACK_VALUE, R0);
    look_up(&mut asm, counters.as_fd(), STACK_VALUE);
    asm.return_if(R0, Equal, 0);

    nanos_to_bucket(&mut asm, TIME);
    asm.compute(Multiply, DIRECTION, BUCKETS as i32);
    asm.compute(Add, TIME, DIRECTION);
    // This test is never true, but the verifier wants to see the index bounded.
    asm.return_if(TIME, AtLeast, 2 * BUCKETS as i32);
    asm.compute(Multiply, TIME, size_of::<u64>() as i32);
    asm.compute(Add, R0, TIME);
    asm.set(R1, 1);
    asm.atomic_add(R0, R1);
    asm.finish()
}

/// Returns unless the request reads or writes data on `disk`. That leaves out discards, flushes,
/// and the second, empty completion of a write that was followed by a flush.
fn select_request(asm: &mut Assembler, layout: &Layout, tracepoint: &Tracepoint, disk: Disk) {
    asm.load(U64, REQUEST, ARGUMENTS, tracepoint.request);
    asm.load(U32, DIRECTION, REQUEST, layout.flags);
    asm.compute(And, DIRECTION, OPERATION_MASK);
    asm.return_if(DIRECTION, Above, WRITE);
    asm.load(U32, BYTES_LEFT, REQUEST, layout.bytes_left);
    asm.return_if(BYTES_LEFT, Equal, 0);

    asm.set(R2, REQUEST);
    for &pointer in &layout.path_to_disk {
        asm.load(U64, R2, R2, pointer);
        asm.return_if(R2, Equal, 0);
    }
    for (field, wanted) in [(layout.major, disk.major), (layout.minor, disk.minor)] {
        asm.load(U32, R3, R2, field);
        asm.return_if(R3, NotEqual, wanted as i32);
    }
}

/// Leaves the value's address in R0, or zero.
fn look_up(asm: &mut Assembler, map: BorrowedFd, key: i16) {
    asm.set_map(R1, map);
    asm.set_stack_address(R2, key);
    asm.call(Helper::MapLookup);
}

/// Emits code that replaces `value` by its [`isobench_model::io_latency::bucket_of`].
fn nanos_to_bucket(asm: &mut Assembler, value: Register) {
    let over_1ms = asm.jump_if(value, AtLeast, 1_000_000);
    asm.compute(Divide, value, 10_000);
    let fine = asm.jump();

    asm.land(over_1ms);
    let over_100ms = asm.jump_if(value, AtLeast, 100_000_000);
    asm.compute(Divide, value, 1_000_000);
    asm.compute(Add, value, 99);
    let medium = asm.jump();

    asm.land(over_100ms);
    asm.compute(Divide, value, 100_000_000);
    let in_range = asm.jump_if(value, Below, 99);
    asm.set(value, 99);
    asm.land(in_range);
    asm.compute(Add, value, 198);

    asm.land(fine);
    asm.land(medium);
}

#[cfg(test)]
mod tests {
    use isobench_model::io_latency::bucket_of;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::asm::interpret;
    use super::*;

    fn emitted_bucket_of(nanos: u64) -> usize {
        let mut asm = Assembler::default();
        nanos_to_bucket(&mut asm, TIME);
        interpret(&asm.finish(), [nanos; 11])[TIME as usize] as usize
    }

    #[test]
    fn the_emitted_code_agrees_at_every_bucket_edge() {
        for width in [10_000, 1_000_000, 100_000_000] {
            for nanos in (1..=101).flat_map(|step| [step * width - 1, step * width]) {
                assert_eq!(emitted_bucket_of(nanos), bucket_of(nanos), "{nanos}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_emitted_code_agrees_at_every_magnitude(bits: u64, shift in 0..64) {
            prop_assert_eq!(emitted_bucket_of(bits >> shift), bucket_of(bits >> shift));
        }
    }
}
