//! The text of `storage`.

use isobench_model::dist::Dist;
use isobench_model::records::{StorageRecord, StorageResult};
use isobench_model::units::Bytes;
use isobench_report::Detail;
use isobench_report::text::{Page, percent, put};

use crate::text::{latency, resources};

pub fn write_result(page: &mut Page, record: &StorageRecord, result: &StorageResult, detail: Detail) {
    latency::write(page, &result.iolat, detail);
    if let Detail::Full { stats, .. } = detail {
        let parts = [("ALL", &result.all_rstat), ("FINAL", &result.final_rstat)];
        resources::write(page, "Resource stat:", &parts, stats);
    }

    let (last, all) = (&result.final_rstat.io_bps, &result.all_rstat.io_bps);
    let [read_final, write_final, read_all, write_all] =
        [&last.0, &last.1, &all.0, &all.1].map(Dist::mean).map(Bytes::from_f64);
    put!(
        page,
        "IO BPS: read_final={read_final} write_final={write_final} read_all={read_all} write_all={write_all}"
    );
    page.gap();

    let StorageResult { mem_offload_factor, mem_usage, mem_usage_stdev, mem_size, mem_size_stdev, .. } =
        result;
    put!(
        page,
        "Memory offloading: factor={mem_offload_factor:.3}@{} usage/stdev={mem_usage}/{mem_usage_stdev} \
         size/stdev={mem_size}/{mem_size_stdev} missing={}%",
        record.mem.profile.unwrap_or(0),
        percent(result.nr_reports.missing_share())
    );
}
