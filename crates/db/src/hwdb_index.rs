//! An hwdb file, as an index.

use isobench_model::dist::ReadWrite;
use isobench_model::extension::Provenance;
use isobench_model::hwdb::patterns_of;
use isobench_model::imported::{DiskMatch, Form, ParameterSet};
use isobench_model::iocost::IocostParams;
use isobench_model::sysinfo::Drive;

use crate::index::{DriveEntry, FORMAT_VERSION, Index, Offer};

pub(crate) fn index(sets: &[ParameterSet]) -> Index {
    // The last entry of the file has the last word.
    let drives = sets.iter().rev().enumerate().filter_map(|(rank, set)| entry(rank, set)).collect();
    Index { format_version: FORMAT_VERSION, drives, sources: Vec::new() }
}

fn entry(rank: usize, set: &ParameterSet) -> Option<DriveEntry> {
    let DiskMatch::Names(lines) = &set.disk_match else { return None };
    let (model, firmware) = patterns_of(lines.first()?).unwrap_or((&lines[0], "*"));
    let offer = |IocostParams { model, qos }: IocostParams| Offer {
        model,
        qos,
        scale_factor: set.unscaled().map(|base| model.speeds_over(base).1),
        read_scale: set.unscaled().and_then(|base| {
            let ReadWrite(reads, writes) = model.speeds_over(base);
            model.departs_from(base, ReadWrite(writes, writes)).map(|_| reads)
        }),
        scale_interval: None,
        verdict: None,
        adjusted_mem_offload_factor: 0.0,
        verified: false,
    };
    Some(DriveEntry {
        id: format!("hwdb-{rank}"),
        model: model.to_owned(),
        firmware: firmware.to_owned(),
        drive: Drive {
            sysfs_model: model.to_owned(),
            sysfs_firmware: firmware.to_owned(),
            ..Drive::default()
        },
        rank,
        method: "hwdb".to_owned(),
        provenance: Provenance::Hardware,
        solver: String::new(),
        mem_profile: 0,
        runs: 0,
        points: 0,
        measured: String::new(),
        days: String::new(),
        protects: false,
        too_few_points: false,
        recommended: set.solutions.first().map(|(name, _)| name.clone()),
        worth: None,
        solutions: set.solutions.iter().map(|(name, params)| (name.clone(), offer(*params))).collect(),
        warnings: [Form::Hwdb.disclaimer().to_owned()].into_iter().chain(set.notes.clone()).collect(),
        hwdb_lines: lines.clone(),
    })
}
