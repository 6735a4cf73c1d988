//! The probes of an `iocost-qos` job, finished or not.

use isobench_analysis::study;
use isobench_analysis::tune::{self, Rules};
use isobench_document::{Block, Cell, Section, Table, Tone, Unit};
use isobench_model::iocost::Qos;
use isobench_model::job::JobData;
use isobench_model::percentile::Percentile::P99;
use isobench_model::percentile::Statistic::Mean;
use isobench_model::records::{QosRecord, QosRun, QosRunResult};
use isobench_model::tune::TuneResult;

use super::hog::{self, Trace};
use super::params::size;
use super::{Part, counted, curves, latency, search};
use crate::view::sweep::{ProbeView, isol_pct};

pub(super) struct Sweep<'a> {
    part: &'a Part<'a>,
    record: &'a QosRecord,
    /// The probe with iocost off comes first, and the rest go from the highest vrate down.
    probes: Vec<(&'a QosRun, QosRunResult)>,
}

fn setting(qos: Option<Qos>) -> String {
    match qos {
        None => "iocost off".to_owned(),
        Some(Qos { min, max, .. }) if min == max => format!("scale {}", Unit::Percent.show(max)),
        Some(Qos { min, max, .. }) => format!("scale {min}–{max}%"),
    }
}

impl<'a> Sweep<'a> {
    pub fn of(part: &'a Part<'a>) -> Option<Self> {
        let JobData::Sweep(record, result) = &part.job.data else { return None };
        let studied = |run| Some((run, study::probe(run, part.job.cpus()).ok()?));
        let mut probes: Vec<_> = match result {
            Some(result) => ProbeView::all(record, result)
                .into_iter()
                .flatten()
                .map(|probe| (probe.run, probe.result.clone()))
                .collect(),
            None => record.inc_runs.iter().filter_map(studied).collect(),
        };
        let speed = |run: &QosRun| run.qos.map_or(f64::INFINITY, |qos| qos.max);
        probes.sort_by(|a, b| speed(b.0).total_cmp(&speed(a.0)));
        Some(Self { part, record, probes })
    }

    fn probes(&self) -> impl Iterator<Item = ProbeView<'_>> + Clone {
        self.probes.iter().map(|(run, result)| ProbeView { run, result })
    }

    /// A sweep that was taken up again has gone beyond the result that it once led to.
    pub fn led_to(&self, result: &TuneResult) -> bool {
        let pinned = self.probes().filter(|probe| probe.run.ovr.pinned_vrate().is_some()).count();
        self.part.job.is_finished()
            && self.record.base_model == result.measured.base.model
            && self.part.job.search() == result.measured.search.as_ref()
            && (result.measured.search.is_some() || pinned == result.measured.points())
    }

    /// The probe with iocost off, and the one nearest to `vrate`, or else the best protected one.
    fn contrast(&self, vrate: Option<f64>) -> Vec<ProbeView<'_>> {
        let distance = |probe: &ProbeView<'_>| match vrate {
            Some(vrate) => probe.run.qos.map_or(0.0, |qos| (qos.max - vrate).abs()),
            None => -probe.result.adjusted_mem_offload_factor.unwrap_or(0.0),
        };
        let on = self
            .probes()
            .filter(|probe| probe.run.qos.is_some())
            .min_by(|a, b| distance(a).total_cmp(&distance(b)));
        self.probes().find(|probe| probe.run.qos.is_none()).into_iter().chain(on).collect()
    }

    pub fn beside_hog(&self, vrate: Option<f64>) -> Vec<Block> {
        let trace = |probe: ProbeView<'_>| {
            let (record, extension) = (probe.tuning()?.record, probe.run.prot.extension.as_ref()?);
            let run = record.final_run.as_ref()?;
            let sample = extension
                .samples
                .iter()
                .rfind(|sample| run.period.contains(sample.at) && sample.service.is_some());
            let footprint =
                record.final_size.or(sample.and_then(|sample| Some(sample.service.as_ref()?.footprint)))?;
            let name = format!("{}, footprint {}", setting(probe.run.qos), size(footprint));
            Some(Trace::of(name, if probe.run.qos.is_some() { hog::ON } else { hog::OFF }, run, extension))
        };
        let traces: Vec<Trace> = self.contrast(vrate).into_iter().filter_map(trace).collect();
        let about = "A probe shrinks the service until it holds up beside the hog. These are the trials that settled two probes, \
                     so their footprints may differ.";
        hog::figures(&traces).map_or_else(Vec::new, |figures| vec![Block::paragraph(about), figures])
    }

    pub fn latency(&self, vrate: Option<f64>) -> Vec<Block> {
        let named = |probe: ProbeView<'_>| {
            format!(
                "The whole probe {} {}",
                if probe.run.qos.is_some() { "at" } else { "with" },
                setting(probe.run.qos)
            )
        };
        latency::blocks(
            &self
                .contrast(vrate)
                .into_iter()
                .map(|probe| (named(probe), &probe.result.iolat))
                .collect::<Vec<_>>(),
        )
    }

    pub fn table(&self) -> Vec<Block> {
        let isol_pct = isol_pct(&self.probes().map(Some).collect::<Vec<_>>());
        let row = |probe: ProbeView<'_>| {
            let (result, shares) = (probe.result, probe.shares(isol_pct));
            let amof = result.adjusted_mem_offload_factor;

            let latencies = [&result.stor.iolat.0, &result.stor.iolat.1]
                .map(|table| table.get(P99, Mean).unwrap_or(f64::NAN));
            let first = [
                Cell::new(setting(probe.run.qos)),
                Cell::new(Unit::Plain.show(result.stor.mem_offload_factor)),
                amof.map_or(Cell::new("failed").toned(Tone::Bad), |amof| Cell::new(Unit::Plain.show(amof))),
            ];
            let shares = shares.map(|share| Cell::new(Unit::Share.show(share.unwrap_or(f64::NAN))));
            first
                .into_iter()
                .chain(shares)
                .chain(latencies.map(|latency| Cell::new(Unit::Seconds.show(latency))))
                .collect()
        };
        let isol = format!("isol-{isol_pct}");
        let head =
            ["Setting", "MOF", "aMOF", &isol, "lat-imp", "work-csv", "p99 read latency", "p99 write latency"];
        if self.probes.is_empty() { Vec::new() } else { vec![Table::figures(head, self.probes().map(row))] }
    }

    /// The sections for a sweep that has not been solved.
    pub fn sections_alone(&self) -> Vec<Section> {
        if let Some(trials) = self.part.job.search() {
            let count = counted(trials.scaled().count(), "trial");
            let lead =
                format!("An unsolved search, with {count} so far. Running tune on this file finishes it.");
            let blocks = [Block::Lead(Tone::Plain, lead.into())].into_iter().chain(search::table(trials));
            return vec![self.part.section("The search", blocks.collect())];
        }
        let count = counted(self.probes.len(), "probe");
        let lead = match self.part.job.is_finished() {
            true => format!(
                "A sweep of {count}, with no solutions yet. Running iocost-tune on this file works them out."
            ),
            false => {
                format!("An unfinished sweep, with {count} so far. The command that began it resumes it.")
            }
        };
        let probes = self.probes().map(|probe| (probe.run, probe.result));
        let series = tune::collect_probes(&Rules::default(), self.record, probes).into();
        let [curves, latency_curves] = curves::blocks(&series);
        let opening = [Block::Lead(Tone::Plain, lead.into())].into_iter().chain(self.table());
        vec![
            self.part.section("The sweep", opening.collect()),
            self.part.section("Its series", curves),
            self.part.section("Its latency curves", latency_curves).folded(),
            self.part.section("Its runs beside the hog", self.beside_hog(None)),
            self.part.section("Its IO latency", self.latency(None)),
        ]
    }
}
