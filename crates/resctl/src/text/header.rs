//! The top of every text: the job, its origin, the machine and the disk.

use isobench_model::spec::Kind;
use isobench_model::sysinfo::{MemorySizes, Requirement, Sysinfo, SystemReport};
use isobench_report::text::{Page, put};
use isobench_report::view::JobView;

use crate::text::params;

pub fn write(page: &mut Page, view @ JobView { job, .. }: &JobView<'_>) {
    let sysinfo = &job.sysinfo;
    let name = format!("{} {}", job.spec.kind, sysinfo.bench_version.split(' ').next().unwrap_or_default());
    let id = job.spec.id.as_ref().map_or_else(String::new, |id| format!(" {id:?}"));
    let (start, end) = (job.period.0.format("%Y-%m-%d %H:%M:%S"), job.period.1.format("%H:%M:%S"));
    page.line(&"=".repeat(90));
    page.gap();
    put!(page, "[{} result]{id} {start} - {end}", name.trim_end());
    page.gap();
    if job.spec.kind != Kind::MergeInfo {
        view.write(page);
    }
    if let Some(report) = &sysinfo.sysreqs_report {
        write_machine(page, sysinfo, report, job.spec.passive.as_deref());
        write_disk(page, sysinfo, report);
    }
    for (requirement, reasons) in &sysinfo.sysreqs_missed {
        put!(page, "Missed requirement: {requirement:?}: {}", reasons.join("; "));
    }
    page.gap();
    if let Some(hashd) = &sysinfo.hashd {
        put!(page, "hashd params: {}", params::hashd(hashd));
        page.gap();
    }
}

fn write_machine(page: &mut Page, sysinfo: &Sysinfo, report: &SystemReport, passive: Option<&str>) {
    let SystemReport { kernel_version, nr_cpus, total_memory, total_swap, .. } = report;
    let MemorySizes { profile, avail, share, target } = sysinfo.mem;
    let (profile, avail) = (profile.unwrap_or(0), avail.unwrap_or_default());
    let (swappiness, zswap) = (sysinfo.swappiness, if sysinfo.zswap_enabled { " zswap" } else { "" });
    put!(page, "System info: kernel={kernel_version:?}");
    put!(
        page,
        "{:13}nr_cpus={nr_cpus} memory={total_memory} swap={total_swap} swappiness={swappiness}{zswap}",
        ""
    );
    put!(page, "{:13}mem_profile={profile} (avail={avail} share={share} target={target})", "");
    if let Some(passive) = passive {
        put!(page, "{:13}passive={passive}", "");
    }
    page.gap();
}

fn write_disk(page: &mut Page, sysinfo: &Sysinfo, report: &SystemReport) {
    let SystemReport {
        scr_dev, scr_devnr: (major, minor), scr_dev_model, scr_dev_fwrev, scr_dev_size, ..
    } = report;
    let state = |requirement: Requirement| match report.satisfied.contains(&requirement) {
        true => "off",
        false if report.missed.contains_key(&requirement) => "on",
        false => "unknown",
    };
    let (wbt, other) = (state(Requirement::NoWbt), state(Requirement::NoOtherIoControllers));
    let active = sysinfo.iocost.active();
    let iocost = if active.is_some() { "on" } else { "off" };
    let device = format!("dev={scr_dev}({major}:{minor})");
    // The space after "firmware" is resctl-bench 2.2's, and scripts match on it.
    put!(page, "IO info: {device} model={scr_dev_model:?} firmware ={scr_dev_fwrev:?} size={scr_dev_size}");
    put!(page, "{:9}iosched={} wbt={wbt} iocost={iocost} other={other}", "", report.scr_dev_iosched);
    if let Some(active) = active {
        params::write_model_and_qos(page, 9, active);
    }
    page.gap();
}
