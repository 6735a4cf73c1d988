//! The nested distribution of IO latency as heat maps.

use isobench_document::chart::{Figure, HeatMap};
use isobench_document::{Block, Unit};
use isobench_model::dist::{LatencyTable, ReadWrite};
use isobench_model::percentile::Percentile::{P00, P25, P50, P75, P90, P99, P100};
use isobench_model::percentile::Statistic::{At, Mean};
use isobench_model::percentile::{LATENCY_PERCENTILES, Percentile, Statistic};

use crate::text::percentile_label;

const OVER_TIME: [Statistic; 8] = [At(P00), At(P25), At(P50), At(P75), At(P90), At(P99), At(P100), Mean];
/// The latencies, in seconds, that the colours span. One range for all maps lets any two be compared.
const COLOURED: (f64, f64) = (5e-5, 2.0);

/// Maps of reads and writes under each named setting, or nothing if no IO was timed.
pub fn blocks(settings: &[(String, &ReadWrite<LatencyTable>)]) -> Vec<Block> {
    let maps = settings.iter().flat_map(|(name, ReadWrite(reads, writes))| {
        [map("Reads", name, reads), map("Writes", name, writes)]
    });
    let figures: Vec<Figure> = maps.flatten().collect();
    if figures.is_empty() {
        return Vec::new();
    }
    let how_to_read = "A row is one percentile of the latencies within each second. Along it is how that varied from second to \
                       second: the p99 row's p50 is the p99 of a typical second. Darker is slower.";
    vec![Block::paragraph(how_to_read), Block::Figures(figures)]
}

fn map(title: &str, setting: &str, table: &LatencyTable) -> Option<Figure> {
    let row = |each: Percentile| {
        (percentile_label(each).into(), OVER_TIME.map(|over| table.get(each, over)).to_vec())
    };
    let rows: Vec<(_, Vec<Option<f64>>)> =
        LATENCY_PERCENTILES.into_iter().filter(|each| table.0.contains_key(each)).map(row).collect();
    rows.iter().flat_map(|(_, values)| values).flatten().any(|value| *value > 0.0).then(|| {
        let columns = OVER_TIME.map(|over| percentile_label(over).into()).into();
        HeatMap {
            title: title.into(),
            about: setting.into(),
            across: "over time".into(),
            columns,
            rows,
            unit: Unit::Seconds,
            range: COLOURED,
        }
        .into()
    })
}
