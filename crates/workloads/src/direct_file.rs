//! A file that is full from the start, and is read and overwritten in place with direct IO.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use isobench_model::dist::Direction;
use isobench_model::units::Bytes;

use crate::WorkloadError;
use crate::iogen::buffers::Buffers;
use crate::iogen::data_file::DataFile;

/// This alignment suits any disk's sectors.
const ALIGNMENT: usize = 64 << 10;

pub(crate) struct DirectFile(DataFile);

/// One block of random bytes.
pub(crate) struct Block(Buffers);

impl Block {
    pub fn new(size: Bytes) -> Result<Self, WorkloadError> {
        let buffers = Buffers::new(1, size.0 as usize, ALIGNMENT, Direction::Write);
        buffers.map(Self).map_err(|cause| WorkloadError::new("make a buffer", io::Error::other(cause)))
    }

    /// The bytes are new each time, so that no drive can skip the write.
    pub fn fresh_bytes(&mut self) -> &[u8] {
        self.0.refresh(0);
        self.0.bytes(0)
    }
}

impl DirectFile {
    /// The file must have `folder` to itself.
    pub fn create(folder: &Path, size: Bytes) -> Result<Self, WorkloadError> {
        std::fs::create_dir_all(folder)
            .and_then(|()| DataFile::open_or_create(folder, size, ALIGNMENT).map_err(io::Error::other))
            .map(Self)
            .map_err(|cause| WorkloadError::new("make its file", cause))
    }

    /// Here and below, `index` counts blocks, and wraps at the file's end.
    pub fn read(&self, index: u64, Block(buffers): &mut Block) -> Result<(), WorkloadError> {
        let bytes = buffers.bytes(0);
        let offset = self.offset(index, bytes);
        self.0.file.read_exact_at(bytes, offset).map_err(|cause| WorkloadError::new("read its file", cause))
    }

    pub fn write(&self, index: u64, block: &mut Block) -> Result<(), WorkloadError> {
        let bytes = block.fresh_bytes();
        let written = self.0.file.write_all_at(bytes, self.offset(index, bytes));
        written.map_err(|cause| WorkloadError::new("write its file", cause))
    }

    pub fn commit(&self, index: u64, block: &mut Block) -> Result<(), WorkloadError> {
        self.write(index, block)?;
        self.0.file.sync_data().map_err(|cause| WorkloadError::new("sync its file", cause))
    }

    fn offset(&self, index: u64, block: &[u8]) -> u64 {
        index % (self.0.size.0 / block.len() as u64).max(1) * block.len() as u64
    }
}
