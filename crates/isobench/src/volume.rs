//! `model`.

use anyhow::Result;
use clap::Args;
use isobench_model::parse::{self, BadValue};
use isobench_model::units::Bytes;
use isobench_model::volume::Volume;
use isobench_report::volume::VolumeModel;

use crate::output::Format;

pub const HELP: &str = "\
Sizes are binary, so a volume that is sold as 250 MB/s needs --bps 250000000.";

#[derive(Debug, Args)]
pub struct ModelArgs {
    /// The IOs a second that are provisioned
    #[arg(long, value_name = "N", value_parser = |text: &str| parse::count_within(10, 100_000_000)(text))]
    iops: u32,

    /// The bytes a second that are provisioned, such as 125M
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| size_within(text, Bytes::mib(1), Bytes::gib(1024)))]
    bps: Bytes,

    /// Lose nothing at this IO size, such as 16K, and go over the caps at others
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| size_within(text, Bytes(512), Bytes::mib(16)))]
    io_size: Option<Bytes>,
}

/// The lower limit catches a number that lacks its unit.
fn size_within(text: &str, least: Bytes, most: Bytes) -> Result<Bytes, BadValue> {
    let size = Some(parse::size(text)?).filter(|size| (least..=most).contains(size));
    size.ok_or_else(|| {
        BadValue::new(text, format!("a size from {least} to {most}; give its unit, such as K or M"))
    })
}

pub fn model(args: &ModelArgs, format: Format) -> Result<()> {
    let model = VolumeModel::new(Volume { iops: args.iops.into(), bps: args.bps }, args.io_size);
    format.print(&model, &model.text())
}
