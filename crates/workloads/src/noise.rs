//! The neighbours that go as fast as they can. Each shows progress only once its files are made.

use std::convert::Infallible;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use isobench_model::iocost::Model;
use isobench_model::load::Noise;
use isobench_model::units::Bytes;

use crate::WorkloadError;
use crate::direct_file::{Block, DirectFile};
use crate::progress::Progress;
use crate::shared::Shared;
use crate::threads::until_failure;

const SYNCED_FILE: Bytes = Bytes::mib(1);
const BUFFERED_BLOCK: Bytes = Bytes::kib(128);
const SPUN_BLOCK: Bytes = Bytes::kib(16);

pub fn run(noise: Noise, dir: &Path, progress: Shared<Progress>) -> Result<Infallible, WorkloadError> {
    match noise {
        Noise::Copy { file_size, block: size, threads } => {
            let create = |name| DirectFile::create(&dir.join(name), file_size);
            let (source, copy, next) = (create("source")?, create("copy")?, AtomicU64::new(0));
            until_failure(threads as usize, move |_| {
                let mut block = Block::new(size)?;
                loop {
                    let index = next.fetch_add(1, Relaxed);
                    source.read(index, &mut block)?;
                    copy.write(index, &mut block)?;
                    progress.add(size);
                }
            })
        }
        Noise::Syncs { threads } => {
            let create = |number| DirectFile::create(&dir.join(format!("synced-{number}")), SYNCED_FILE);
            let files: Vec<_> = (0..threads).map(create).collect::<Result<_, _>>()?;
            until_failure(files.len(), move |number| {
                let (mut block, mut index) = (Block::new(Model::PAGE)?, 0);
                loop {
                    files[number].commit(index, &mut block)?;
                    progress.add(Model::PAGE);
                    index += 1;
                }
            })
        }
        Noise::Writes { file_size } => {
            let failed = |cause| WorkloadError::new("write its file", cause);
            let file =
                fs::create_dir_all(dir).and_then(|()| File::create(dir.join("written"))).map_err(failed)?;
            let (mut block, mut offset) = (Block::new(BUFFERED_BLOCK)?, 0);
            loop {
                file.write_all_at(block.fresh_bytes(), offset).map_err(failed)?;
                progress.add(BUFFERED_BLOCK);
                offset = (offset + BUFFERED_BLOCK.0) % file_size.0;
            }
        }
        Noise::Spins { threads } => until_failure(threads as usize, move |_| {
            let mut block = Block::new(SPUN_BLOCK)?;
            progress.add(SPUN_BLOCK);
            loop {
                std::hint::black_box(block.fresh_bytes());
            }
        }),
    }
}
