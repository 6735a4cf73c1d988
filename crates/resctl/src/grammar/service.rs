//! The properties that shape the service and its sizing.

use isobench_experiments::hashd_params::HashdProps;
use isobench_experiments::sizing::ServiceProps;
use isobench_experiments::storage::StorageProps;
use isobench_model::parse;
use isobench_model::parse::BadValue;
use isobench_model::spec::{PropReader, SpecError};
use isobench_model::units::Bytes;

pub(crate) const MAX_LOOPS: u32 = 1000;

pub fn service(reader: &mut PropReader, prefix: &str) -> Result<ServiceProps, SpecError> {
    let size_within = |low: Bytes, high: Bytes| {
        move |text: &str| {
            let size = parse::size(text)?;
            (low..=high)
                .contains(&size)
                .then_some(size)
                .ok_or_else(|| BadValue::new(text, format!("a size from {low} to {high}")))
        }
    };
    Ok(ServiceProps {
        rps_max: reader.get(&format!("{prefix}rps-max"), parse::count_within(1, 1_000_000))?,
        hash_size: reader.get(&format!("{prefix}hash-size"), size_within(Bytes::kib(4), Bytes::gib(1)))?,
        chunk_pages: reader.get(&format!("{prefix}chunk-pages"), parse::count_within(1, 65_536))?,
        log_bps: reader.get(&format!("{prefix}log-bps"), size_within(Bytes(0), Bytes::gib(10)))?,
    })
}

pub fn hashd(reader: &mut PropReader) -> Result<HashdProps, SpecError> {
    Ok(HashdProps {
        service: service(reader, "")?,
        fake_cpu_load: reader.get("fake-cpu-load", parse::boolean)?.unwrap_or(false),
    })
}

pub fn storage(reader: &mut PropReader, prefix: &str) -> Result<StorageProps, SpecError> {
    let default = StorageProps::default();
    let mut retries =
        |name| reader.get(&format!("{prefix}mem-avail-{name}-retries"), parse::count_within(0, 100));
    Ok(StorageProps {
        inner_retries: retries("inner")?.unwrap_or(default.inner_retries),
        outer_retries: retries("outer")?.unwrap_or(default.outer_retries),
        max_usage_error: reader
            .get(&format!("{prefix}mem-avail-err-max"), parse::fraction)?
            .unwrap_or(default.max_usage_error),
        loops: reader.get(&format!("{prefix}loops"), parse::count_within(1, MAX_LOOPS))?,
        service: service(reader, prefix)?,
    })
}
