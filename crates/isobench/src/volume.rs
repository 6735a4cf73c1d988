//! `model`, and the flags that give a volume's caps.

use anyhow::Result;
use clap::Args;
use isobench_model::parse::{self, BadValue, UsageError};
use isobench_model::units::Bytes;
use isobench_model::volume::{Caps, Volume};
use isobench_report::volume::VolumeModel;
use isobench_tui::warn;

use crate::output::Format;

pub const HELP: &str = "\
Give the caps as they were provisioned, since a margin is taken off them. 125M and 125MiB/s are binary, and 250MB/s is decimal.";

#[derive(Debug, Args)]
#[command(next_help_heading = "A volume's caps")]
pub struct CapsArgs {
    /// The IOs a second that are provisioned
    #[arg(long, value_name = "N", value_parser = iops)]
    iops: Option<u64>,

    /// The bytes a second that are provisioned, such as 125M
    #[arg(long, value_name = "SIZE", value_parser = bps)]
    bps: Option<Bytes>,

    /// The reads a second, where they have a cap of their own
    #[arg(long, value_name = "N", value_parser = iops)]
    read_iops: Option<u64>,

    /// The same for writes
    #[arg(long, value_name = "N", value_parser = iops)]
    write_iops: Option<u64>,

    /// The bytes read a second, where they have a cap of their own
    #[arg(long, value_name = "SIZE", value_parser = bps)]
    read_bps: Option<Bytes>,

    /// The same for writes
    #[arg(long, value_name = "SIZE", value_parser = bps)]
    write_bps: Option<Bytes>,
}

impl CapsArgs {
    /// Returns the volume, or `None` if no cap is given. Of two caps on one direction, the lower holds.
    pub fn volume(&self) -> Result<Option<Volume>, UsageError> {
        let iops = [self.read_iops, self.write_iops].map(|cap| cap.into_iter().chain(self.iops).min());
        let bps = [self.read_bps, self.write_bps].map(|cap| cap.into_iter().chain(self.bps).min());
        if (iops, bps) == ([None; 2], [None; 2]) {
            return Ok(None);
        }
        let caps = |index: usize, name: &str| {
            let lacking = |flag| UsageError(format!("{name}s lack a cap; add --{flag}, or --{name}-{flag}"));
            Ok(Caps {
                iops: iops[index].ok_or_else(|| lacking("iops"))?,
                bps: bps[index].ok_or_else(|| lacking("bps"))?,
            })
        };
        Ok(Some(Volume { read: caps(0, "read")?, write: caps(1, "write")? }))
    }
}

#[derive(Debug, Args)]
pub struct ModelArgs {
    /// Be exact at this IO size, such as 16K, and give up protection against IOs of other sizes
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| within(text, parse::size(text)?, Bytes(512), Bytes::mib(16)))]
    io_size: Option<Bytes>,

    #[command(flatten)]
    caps: CapsArgs,
}

fn iops(text: &str) -> Result<u64, BadValue> {
    parse::grouped_count_within(10, 100_000_000, text).map(u64::from)
}

fn bps(text: &str) -> Result<Bytes, BadValue> {
    within(text, parse::byte_rate(text)?, Bytes::mib(1), Bytes::gib(1024))
}

/// The lower limit catches a number that lacks its unit.
fn within(text: &str, size: Bytes, least: Bytes, most: Bytes) -> Result<Bytes, BadValue> {
    Some(size).filter(|size| (least..=most).contains(size)).ok_or_else(|| {
        BadValue::new(text, format!("a size from {least} to {most}; give its unit, such as K or M"))
    })
}

pub fn model(args: &ModelArgs, format: Format) -> Result<()> {
    let lack = || UsageError("give the volume's caps, as in --iops 3000 --bps 125M".to_owned());
    let model = VolumeModel::new(args.caps.volume()?.ok_or_else(lack)?, args.io_size);
    // The text usually goes to a file, unread.
    model.warning.iter().for_each(warn);
    format.print(&model, &model.text())
}
