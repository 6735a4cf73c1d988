//! One request: read from files, gather from the heap, hash, with sleeps between.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;

use isobench_model::service::{FILE_SHARE, ServiceConfig};
use isobench_model::units::{Bytes, Seconds};
use rand::{Rng, RngExt};
use sha1::{Digest, Sha1};

use super::draw::{Bounded, Placement};
use super::files::DataFiles;
use super::heap::Heap;
use crate::WorkloadError;
use crate::mapping::{PAGE, pages_in};

const HEAP_PER_FILE_BYTE: f64 = 2.3;
const SIZE_SIGMA: f64 = 0.45;
const SLEEP_SIGMA: f64 = 0.33;
const FILE_POSITION_SIGMA: f64 = 0.215;
const HEAP_POSITION_SIGMA: f64 = 0.235;
const DIRTY_CHANCE: f64 = 0.3;
const HASHED_SHARE: f64 = 0.93;
const FAKE_BYTES_PER_FILE_PAGE: usize = 8;

pub(super) fn file_pages(footprint: Bytes) -> usize {
    pages_in(footprint.scaled(FILE_SHARE)).max(1)
}

pub(super) fn heap_pages(footprint: Bytes) -> usize {
    pages_in(footprint.scaled(1.0 - FILE_SHARE)).max(1)
}

/// The part of the data that requests use at present.
#[derive(Clone, Copy)]
pub(super) struct WorkingSet {
    pub footprint: Bytes,
    pub load_scale: f64,
    pub even: bool,
}

/// A thread's own memory, which lies outside the footprint.
#[derive(Default)]
pub(super) struct Buffers {
    gathered: Vec<u8>,
    /// Stands in for the bytes that fake CPU load does not copy.
    held: Vec<u8>,
}

impl Buffers {
    /// Keeps that much in use, at the cost of one byte a page.
    fn hold(&mut self, size: usize, value: u8) {
        self.held.resize(self.held.len().max(size), 0);
        black_box(&mut self.held[..size]).iter_mut().step_by(PAGE).for_each(|byte| *byte = value);
    }
}

pub(super) struct Handler {
    pub config: ServiceConfig,
    pub files: DataFiles,
    pub heap: Heap,
}

impl Handler {
    pub fn handle(
        &self,
        set: WorkingSet,
        buffers: &mut Buffers,
        rng: &mut impl Rng,
    ) -> Result<(), WorkloadError> {
        let (config, gathered) = (&self.config, &mut buffers.gathered);
        let placement = |pages, sigma| Placement {
            pages,
            chunk_pages: config.chunk_pages as usize,
            sigma: (!set.even).then_some(sigma),
            load_scale: set.load_scale,
        };
        let nap = Seconds(Bounded::around(config.sleep.0, SLEEP_SIGMA, 0.0).draw(rng) / 3.0);
        gathered.clear();

        let mut pages =
            self.read_files(placement(file_pages(set.footprint), FILE_POSITION_SIGMA), gathered, rng)?;
        sleep(nap.duration());
        pages += self.read_heap(placement(heap_pages(set.footprint), HEAP_POSITION_SIGMA), gathered, rng);

        if config.fake_cpu_load {
            buffers
                .hold(((pages * PAGE) as f64 * config.buffer_share) as usize, rng.random_range(1..=u8::MAX));
            // No work parts the remaining sleeps, so one timer does for all three.
            let usual_bytes = (1.0 + HEAP_PER_FILE_BYTE) * config.hash_size.as_f64();
            sleep(
                Seconds(2.0 * nap.0 + config.fake_hash_time.0 * (pages * PAGE) as f64 / usual_bytes)
                    .duration(),
            );
        } else {
            sleep(nap.duration());
            black_box(Sha1::digest(&gathered[..(gathered.len() as f64 * HASHED_SHARE) as usize]));
            sleep(nap.duration());
        }
        Ok(())
    }

    fn draw_chunk_count(&self, mean_size: f64, rng: &mut impl Rng) -> usize {
        let size = Bounded::around(mean_size, SIZE_SIGMA, PAGE as f64).draw(rng);
        (size / (self.config.chunk_pages as usize * PAGE) as f64).ceil() as usize
    }

    fn read_files(
        &self,
        placement: Placement,
        gathered: &mut Vec<u8>,
        rng: &mut impl Rng,
    ) -> Result<usize, WorkloadError> {
        let bytes_per_page = if self.config.fake_cpu_load { FAKE_BYTES_PER_FILE_PAGE } else { PAGE };
        (0..self.draw_chunk_count(self.config.hash_size.as_f64(), rng))
            .map(|_| self.files.read_chunk(placement.draw(rng), bytes_per_page, gathered))
            .sum()
    }

    fn read_heap(&self, placement: Placement, gathered: &mut Vec<u8>, rng: &mut impl Rng) -> usize {
        let mut pages = 0;
        for _ in 0..self.draw_chunk_count(HEAP_PER_FILE_BYTE * self.config.hash_size.as_f64(), rng) {
            let dirty = rng.random_bool(DIRTY_CHANCE);
            for index in placement.draw(rng) {
                let page = self.heap.page(index, rng);
                if self.config.fake_cpu_load {
                    gathered.push(page[0].load(Relaxed) as u8);
                } else {
                    gathered.extend(page.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()));
                }
                if dirty {
                    page[0].store(rng.next_u64(), Relaxed);
                }
                pages += 1;
            }
        }
        pages
    }
}
