//! The properties of `iocost-qos`.

use isobench_experiments::qos::probes::{Dither, ProbeList, VRATE_RANGE, to_hundredths};
use isobench_experiments::qos::{DEFAULT_RETRIES, ProbeProps, QosProps};
use isobench_model::iocost::QosOverride;
use isobench_model::parse;
use isobench_model::profile::Profile;
use isobench_model::records::QosRecord;
use isobench_model::search::Search;
use isobench_model::spec::{JobSpec, Kind, PropGroup, PropReader, SpecError};
use isobench_model::sysinfo::Enforce;
use isobench_model::units::Micros;

use super::protection::read_criterion;
use super::service::{MAX_LOOPS, storage};

pub fn sweep(reader: &mut PropReader, groups: &[PropGroup]) -> Result<QosProps, SpecError> {
    Ok(QosProps {
        probes: probe_list(reader, groups)?,
        each: ProbeProps {
            storage: storage(reader, "storage-")?,
            base_loops: reader.get("storage-base-loops", parse::count_within(1, MAX_LOOPS))?,
            criterion: read_criterion(reader)?,
            retries: reader.get("retries", parse::count_within(0, 100))?.unwrap_or(DEFAULT_RETRIES),
        },
        allow_fail: reader.get("allow-fail", parse::boolean)?.unwrap_or(false),
        ignore_floor: reader.get("ignore-min-perf", parse::boolean)?.unwrap_or(false),
    })
}

/// Whether a probe of one sweep would do for the other: they differ at most in which probes they take.
pub fn can_share_probes(one: &JobSpec, other: &JobSpec) -> bool {
    let conditions = |spec: &JobSpec| {
        let ProbeProps { storage, base_loops, criterion, .. } =
            sweep(&mut spec.first_group(), spec.later_groups()).ok()?.each;
        let enforce = spec.passive.as_deref().map_or(Ok(Enforce::EVERYTHING), Enforce::from_passive);
        Some((storage, base_loops, criterion, enforce))
    };
    conditions(one) == conditions(other)
}

pub fn probe_list(reader: &mut PropReader, groups: &[PropGroup]) -> Result<ProbeList, SpecError> {
    let dither = |text: &str| match text {
        "" | "true" => Ok(Dither::Random),
        "false" => Ok(Dither::Off),
        shift => parse::number_within(-100.0, 100.0)(shift).map(Dither::By),
    };
    let intervals = reader.get("vrate-intvs", parse::count_within(0, 100))?.unwrap_or(0);
    let list = ProbeList {
        explicit: groups.iter().map(qos_override).collect::<Result<_, _>>()?,
        vrate_min: reader.get("vrate-min", parse::number_within(0.0, VRATE_RANGE.1))?.unwrap_or(0.0),
        vrate_max: reader
            .get("vrate-max", parse::number_within(VRATE_RANGE.0, VRATE_RANGE.1))?
            .unwrap_or(100.0),
        intervals: if intervals == 0 && groups.is_empty() { DEFAULT_INTERVALS } else { intervals },
        dither: reader.get("dither", dither)?.unwrap_or(Dither::Off),
    };
    if list.vrate_min >= list.vrate_max {
        return Err(SpecError::Inconsistent("vrate-min must be below vrate-max".to_owned()));
    }
    Ok(list)
}

/// Reads `rpct`, `rlat`, `wpct`, `wlat`, `min`, `max`, or `vrate` for the last two.
pub fn qos_override(group: &PropGroup) -> Result<QosOverride, SpecError> {
    let percentile = |text: &str| parse::number_within(0.0, 100.0)(text).map(to_hundredths);
    let latency = |text: &str| parse::count_within(0, u32::MAX)(text).map(|micros| Micros(micros.into()));
    let vrate = |text: &str| parse::number_within(VRATE_RANGE.0, VRATE_RANGE.1)(text).map(to_hundredths);
    let mut reader = PropReader::new(group);
    let pinned = reader.get("vrate", vrate)?;
    let change = QosOverride {
        off: false,
        rpct: reader.get("rpct", percentile)?,
        rlat: reader.get("rlat", latency)?,
        wpct: reader.get("wpct", percentile)?,
        wlat: reader.get("wlat", latency)?,
        min: reader.get("min", vrate)?.or(pinned),
        max: reader.get("max", vrate)?.or(pinned),
    };
    reader.finish()?;
    match (change.min, change.max) {
        (Some(min), Some(max)) if min > max => {
            Err(SpecError::Inconsistent(format!("min={min} is above max={max}")))
        }
        _ => Ok(change),
    }
}

const DEFAULT_INTERVALS: u32 = 5;
/// The sweep that `iocost-tune` schedules.
pub fn tuning_spec(profile: &Profile) -> JobSpec {
    let sweep = profile.sweep;
    let props = [
        sweep.dither.then(|| ("dither", String::new())),
        (sweep.vrate_min > 0.0).then(|| ("vrate-min", sweep.vrate_min.to_string())),
        Some(("vrate-max", sweep.vrate_max.to_string())),
        Some(("vrate-intvs", sweep.vrate_intervals.to_string())),
    ];
    let group = props.into_iter().flatten().map(|(key, value)| (key.to_owned(), value)).collect();
    JobSpec { props: vec![group], ..JobSpec::new(Kind::IocostQos) }
}

/// The properties of an ordinary job at the vrates that a sweep or a search chose, so that resctl-bench
/// reads it.
pub fn adaptive_props(record: &QosRecord) -> Vec<PropGroup> {
    let probed =
        record.runs.iter().flatten().chain(&record.inc_runs).filter_map(|run| run.ovr.pinned_vrate());
    let tried = record
        .extension
        .iter()
        .flat_map(|extension| &extension.search)
        .flat_map(Search::scaled)
        .map(|(vrate, _)| vrate);
    let groups = probed.chain(tried).map(|vrate| PropGroup::from([("vrate".to_owned(), vrate.to_string())]));
    [PropGroup::new()].into_iter().chain(groups).collect()
}

#[cfg(test)]
mod tests {
    use isobench_experiments::qos::probes::{above_floor, vrate_floor};
    use isobench_model::iocost::Model;

    use super::*;

    fn vrates(spec: &str, stored: Option<f64>, draw: f64) -> Vec<f64> {
        let spec = crate::grammar::job_spec(spec).unwrap();
        let list = probe_list(&mut spec.first_group(), spec.later_groups()).unwrap();
        list.overrides(list.shift(stored, draw)).iter().filter_map(QosOverride::pinned_vrate).collect()
    }

    #[test]
    fn sweeps_descend_between_their_ends() {
        assert_eq!(vrates("iocost-qos", None, 0.0), [100.0, 80.0, 60.0, 40.0, 20.0]);
        assert_eq!(
            vrates("iocost-qos:vrate-min=50,vrate-intvs=3:vrate=33", None, 0.0),
            [33.0, 100.0, 75.0, 50.0]
        );
        assert_eq!(vrates("iocost-qos:vrate-min=50,vrate-intvs=1", None, 0.0), [100.0]);
        assert_eq!(vrates("iocost-qos::vrate=33", None, 0.0), [33.0]);
    }

    #[test]
    fn a_stored_shift_beats_a_new_draw() {
        let spec = "iocost-qos:dither,vrate-max=125,vrate-intvs=25";
        let resumed = vrates(spec, Some(-4.723), 0.9);
        assert_eq!((resumed.len(), resumed[0], resumed[23]), (24, 120.28, 5.28));
        assert_eq!([0.0, 1.0].map(|draw| vrates(spec, None, draw)[0]), [120.0, 125.0]);
    }

    #[test]
    fn the_floor_skips_or_raises() {
        let model = Model {
            rbps: 1000 << 20,
            wbps: 500 << 20,
            rseqiops: 9000,
            rrandiops: 9000,
            wseqiops: 9000,
            wrandiops: 9000,
        };
        let floor = vrate_floor(&model, &Profile::standard().sweep);
        assert_eq!(floor, 25.0);
        assert_eq!(above_floor(QosOverride::pinned(20.0), floor), None);
        let ranged = QosOverride { min: Some(10.0), ..QosOverride::pinned(80.0) };
        assert_eq!(above_floor(ranged, floor).unwrap().min, Some(25.0));
    }
}
