//! The jobs that find parameters: the disk's model, and the size of the service.

use isobench_document::chart::{Chart, Layer, Plot, Scale};
use isobench_document::{Block, Cell, Ink, Section, Table, Tile, Tone, Unit};
use isobench_model::baseline::{ModelCheck, ParameterRun};
use isobench_model::extension::{Extension, Trial};
use isobench_model::records::{HashdRecord, IocostParamsRecord, StorageRecord, StorageResult};
use isobench_model::units::Bytes;

use super::{Part, latency};

/// Shows `rate` in the unit of the model's parameter `name`.
pub fn rate(name: &str, rate: f64) -> String {
    if name.ends_with("bps") {
        Unit::BytesPerSecond.show(rate)
    } else {
        format!("{} IOPS", Unit::Count.show(rate))
    }
}

pub fn size(bytes: Bytes) -> String {
    Unit::Bytes.show(bytes.as_f64())
}

pub(super) fn model(
    part: &Part<'_>,
    IocostParamsRecord { model, qos, extension, .. }: &IocostParamsRecord,
) -> Section {
    let [rbps, rseqiops, rrandiops, wbps, wseqiops, wrandiops] = model.values().map(|value| value as f64);
    let iops = |label, random, sequential| {
        Tile::new(label, rate("iops", random), format!("sequential: {}", rate("iops", sequential)))
    };
    let mut blocks = vec![
        Block::Lead(Tone::Plain, "The disk's peak speeds, which make up iocost's cost model.".into()),
        Block::Tiles(vec![
            Tile::new("Read bandwidth", rate("rbps", rbps), "in large blocks"),
            iops("Random 4 KiB reads", rrandiops, rseqiops),
            Tile::new("Write bandwidth", rate("wbps", wbps), "in large blocks"),
            iops("Random 4 KiB writes", wrandiops, wseqiops),
        ]),
        Block::facts([("io.cost.model", model.to_string()), ("io.cost.qos, before tuning", qos.to_string())]),
    ];
    if let Some(baseline) = extension.as_ref().and_then(|extension| extension.baseline.as_ref()) {
        let parameter = |ParameterRun { name, sustained, spread, steady, burst, .. }: &ParameterRun| {
            let burst = burst.map_or("none seen".to_owned(), |burst| {
                format!("{} for {:.0} s", rate(name, burst.rate), burst.seconds.0)
            });
            let spread = Cell::new(Unit::Share.show(*spread));
            let spread = if *steady { spread } else { spread.over("never steady").toned(Tone::Warning) };
            vec![Cell::new(name), Cell::new(rate(name, *sustained)), spread, Cell::new(burst)]
        };
        let check = |ModelCheck { load, ratio }: &ModelCheck| {
            vec![Cell::new(load), Cell::new(Unit::Plain.show(*ratio))]
        };
        blocks.push(Table::figures(
            ["Parameter", "Sustained", "Spread", "Burst"],
            baseline.parameters.iter().map(parameter),
        ));
        blocks.push(Table::figures(
            ["Other load", "What the disk did, over what the model allows"],
            baseline.checks.iter().map(check),
        ));
    }
    part.section("The disk's model", blocks)
}

pub(super) fn service(part: &Part<'_>, HashdRecord { params, extension }: &HashdRecord) -> Section {
    let load = if params.fake_cpu_load { "with fake CPU load" } else { "with real CPU load" };
    let mut blocks = vec![
        Block::Lead(
            Tone::Plain,
            "The request rate and footprint at which the service fills this machine.".into(),
        ),
        Block::Tiles(vec![
            Tile::new("Requests per second", params.rps_max.to_string(), load),
            Tile::new("Footprint", size(params.footprint()), "of files and heap"),
            Tile::new(
                "Request size",
                size(params.hash_size),
                format!("in chunks of {} pages", params.chunk_pages),
            ),
        ]),
    ];
    blocks.extend(search(extension.as_ref()));
    part.section("The service", blocks)
}

pub(super) fn storage(part: &Part<'_>, record: &StorageRecord, result: &StorageResult) -> Section {
    let mof = Unit::Plain.show(result.mem_offload_factor);
    let spread = |stdev| {
        if record.mem_sizes.len() > 1 {
            format!("deviation {}", size(stdev))
        } else {
            "from one search".to_owned()
        }
    };
    let mut blocks = vec![
        Block::Lead(
            Tone::Plain,
            format!("On this disk, the service can be {mof} times as large as the memory that it uses.")
                .into(),
        ),
        Block::Tiles(vec![
            Tile::new("MOF", mof, "footprint over memory"),
            Tile::new("Footprint", size(result.mem_size), spread(result.mem_size_stdev)),
            Tile::new("Memory used", size(result.mem_usage), spread(result.mem_usage_stdev)),
        ]),
    ];
    blocks.extend(search(record.extension.as_ref()));
    blocks.extend(latency::blocks(&[("While sizing".to_owned(), &result.iolat)]));
    part.section("Memory offloading", blocks)
}

/// The footprints that a sizing tried, and how the service did meanwhile.
fn search(extension: Option<&Extension>) -> Option<Block> {
    let (extension, start) =
        extension.and_then(|extension| Some((extension, extension.trials.first()?.period.0)))?;
    let across = || Scale::linear("seconds", Unit::Whole).including([0.0]);
    let tried = |passed: bool| {
        let point = |trial: &Trial| (trial.period.1.seconds_since(start) as f64, trial.footprint.as_f64());
        extension.trials.iter().filter(|trial| trial.passed == passed).map(point).collect()
    };
    let footprints = Chart {
        title: "The search".into(),
        about: "Each footprint that was tried.".into(),
        across: across(),
        up: Scale::linear("footprint", Unit::Bytes),
        layers: vec![
            Layer::new("failed", Ink::Series(1), Plot::Crosses(tried(false))),
            Layer::new("passed", Ink::Series(0), Plot::Points(tried(true))),
        ],
    };
    let samples = extension.samples.iter().filter(|sample| sample.at >= start);
    let rates = samples.map(|sample| (sample.at.seconds_since(start) as f64, sample.rps())).collect();
    let rate = Chart {
        title: "Requests per second".into(),
        about: "The rate falls when the footprint is too large.".into(),
        across: across(),
        up: Scale::linear("requests/s", Unit::Whole).including([0.0]),
        layers: vec![Layer::new("the service", Ink::Series(0), Plot::Trace(rates))],
    };
    Some(Block::Figures(vec![footprints.into(), rate.into()]))
}
