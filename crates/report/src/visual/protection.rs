//! `protection` jobs, side by side.

use isobench_document::{Block, Cell, Ink, Section, Table, Tile, Tone, Unit};
use isobench_model::job::Job;
use isobench_model::percentile::Percentile::P05;
use isobench_model::records::{
    HogRecord, HogResult, ProtectionRecord, ProtectionResult, ScenarioRecord, ScenarioResult,
};

use super::hog::{self, Trace};
use super::params::size;
use super::{Part, latency};

/// One `protection` job, with iocost on or off.
pub struct Setting<'a> {
    pub name: String,
    pub has_iocost: bool,
    pub record: &'a ProtectionRecord,
    result: &'a ProtectionResult,
}

impl<'a> Setting<'a> {
    pub fn of(job: &'a Job) -> Option<Self> {
        let ((record, result), has_iocost) = (job.protection()?, job.sysinfo.iocost.active().is_some());
        let name = format!("iocost {}", if has_iocost { "on" } else { "off" });
        Some(Self { name, has_iocost, record, result })
    }

    fn hog(&self, scenario: usize) -> Option<(&HogRecord, &HogResult)> {
        match self.record.scenarios.get(scenario).zip(self.result.scenarios.get(scenario))? {
            (ScenarioRecord::MemHog(record), ScenarioResult::MemHog(result)) => Some((record, result)),
            (ScenarioRecord::MemHogTune(record), ScenarioResult::MemHogTune(result)) => {
                record.final_run.as_ref().zip(result.final_run.as_ref())
            }
            _ => None,
        }
    }

    pub fn trace(&self, scenario: usize, ink: Ink) -> Option<Trace> {
        Some(Trace::of(self.name.clone(), ink, self.hog(scenario)?.0, self.record.extension.as_ref()?))
    }

    fn overall(&self) -> Option<&HogResult> {
        self.result.combined_mem_hog.as_ref().or(self.hog(0).map(|(_, result)| result))
    }
}

pub(super) fn sections(parts: &[Part<'_>]) -> Vec<Section> {
    let (parts, mut settings): (Vec<_>, Vec<_>) =
        parts.iter().filter_map(|part| Some((part, Setting::of(part.job)?))).unzip();
    let is_contrast = matches!(&settings[..], [one, other] if one.has_iocost != other.has_iocost);
    if !is_contrast {
        settings.iter_mut().zip(parts).for_each(|(setting, part)| setting.name.push_str(&part.suffix));
    }
    let ink = |index: usize| match settings[index].has_iocost {
        _ if !is_contrast => Ink::Series(index),
        true => hog::ON,
        false => hog::OFF,
    };
    let Some(scenarios) = settings.iter().map(|setting| setting.record.scenarios.len()).max() else {
        return Vec::new();
    };

    let scored: Vec<(&String, &HogResult)> =
        settings.iter().filter_map(|setting| Some((&setting.name, setting.overall()?))).collect();
    let kept: Vec<String> = scored
        .iter()
        .map(|(name, hog)| format!("{} with {name}", Unit::Share.show(hog.isol.mean())))
        .collect();
    let lead = match kept.is_empty() {
        true => "The service lasted through no run beside the hog.".to_owned(),
        false => {
            format!("Of its request rate beside a memory hog, the service kept {}.", kept.join(", and "))
        }
    };
    let tile = |(name, hog): &(&String, &HogResult)| {
        let detail = hog.isol.get(P05).map(|isol| format!("isol-05: {}", Unit::Share.show(isol)));
        Tile::new(format!("Mean isol, {name}"), Unit::Share.show(hog.isol.mean()), detail.unwrap_or_default())
    };
    let mut blocks =
        vec![Block::Lead(Tone::Plain, lead.into()), Block::Tiles(scored.iter().map(tile).collect())];
    for scenario in 0..scenarios {
        if scenarios > 1 {
            blocks.push(Block::Heading(format!("Scenario {}", scenario + 1).into()));
        }
        let traces: Vec<Trace> = settings
            .iter()
            .enumerate()
            .filter_map(|(index, setting)| setting.trace(scenario, ink(index)))
            .collect();
        blocks.extend(hog::figures(&traces));
        blocks.extend(scenario_blocks(&settings, scenario));
    }
    let latencies: Vec<_> =
        scored.iter().map(|(name, hog)| (format!("Beside the hog, {name}"), &hog.iolat)).collect();
    vec![
        Section::new("Protection", blocks),
        Section::new("IO latency under the hog", latency::blocks(&latencies)),
    ]
}

fn scenario_blocks(settings: &[Setting<'_>], scenario: usize) -> Vec<Block> {
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for setting in settings {
        if let Some(ScenarioRecord::MemHogTune(tuning)) = setting.record.scenarios.get(scenario) {
            let protected = tuning
                .final_size
                .map_or("no footprint".to_owned(), |found| format!("a footprint of {}", size(found)));
            let goal = format!("isol-{} of {}", tuning.isol_pct, Unit::Share.show_round(tuning.isol_thr));
            notes.push(Block::Note(
                Tone::Plain,
                format!("With {}, {protected} reached an {goal}.", setting.name).into(),
            ));
        }
        let Some((_, hog)) = setting.hog(scenario) else { continue };
        let shares = [
            hog.isol.mean(),
            hog.isol.get(P05).unwrap_or(f64::NAN),
            hog.lat_imp.mean(),
            hog.work_csv,
            hog.nr_reports.missing_share(),
        ];
        let target = Cell::new(Unit::Whole.show(hog.base_rps));
        rows.push(
            [Cell::new(&setting.name), target]
                .into_iter()
                .chain(shares.map(|share| Cell::new(Unit::Share.show(share))))
                .collect(),
        );
        notes.extend(hog.fail_msgs.iter().map(|cause| {
            Block::Note(Tone::Bad, format!("With {}, a run failed: {cause}", setting.name).into())
        }));
    }
    let head = [
        "Setting",
        "Target requests/s",
        "Mean isol",
        "isol-05",
        "lat-imp",
        "work-csv",
        "Seconds without a sample",
    ];
    (!rows.is_empty()).then(|| Table::figures(head, rows)).into_iter().chain(notes).collect()
}
