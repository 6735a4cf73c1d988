//! A disk's `stat` file.

use isobench_model::dist::ReadWrite;
use isobench_model::units::Micros;

use super::SECTOR;

/// Totals since the disk appeared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DiskCounters {
    pub ios: ReadWrite<u64>,
    pub bytes: ReadWrite<u64>,
    /// The sum of the times of the IOs that have ended.
    pub times: ReadWrite<Micros>,
    /// The sum of the IOs' times in the queue and the device. It leaves out their wait for iocost.
    pub io_time: Micros,
    /// The time with any IO in flight. Before Linux 6.10, a tick with any IO in it counts in full.
    pub busy_time: Micros,
    /// This alone is no total.
    pub in_flight: u64,
}

impl DiskCounters {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let fields: Vec<u64> = text.split_ascii_whitespace().map_while(|field| field.parse().ok()).collect();
        let [
            reads,
            _,
            read_sectors,
            read_time,
            writes,
            _,
            written_sectors,
            write_time,
            in_flight,
            busy,
            in_queue,
        ] = *fields.first_chunk()?;
        Some(Self {
            ios: ReadWrite(reads, writes),
            bytes: ReadWrite(read_sectors.saturating_mul(SECTOR), written_sectors.saturating_mul(SECTOR)),
            times: ReadWrite(Micros(read_time.saturating_mul(1000)), Micros(write_time.saturating_mul(1000))),
            io_time: Micros(in_queue.saturating_mul(1000)),
            busy_time: Micros(busy.saturating_mul(1000)),
            in_flight,
        })
    }
}
