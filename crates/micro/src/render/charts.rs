//! The charts of curves and tails, for one result or for several on the same axes.

use isobench_document::chart::{Chart, Figure, Layer, Plot, Scale, Xy};
use isobench_document::{Ink, Unit};

use super::wording::shown_unit;
use crate::result::{self as micro, Bench, Conditions, Curve, Entry, Estimate, MicroResult, Tail};

/// A result, with its name in the legend.
pub type Side<'a> = (String, &'a MicroResult);

/// The first item with each key.
fn distinct<'a, T>(all: impl Iterator<Item = &'a T>, key: fn(&T) -> (Bench, &str)) -> Vec<&'a T> {
    let mut firsts: Vec<&T> = Vec::new();
    for item in all {
        if firsts.iter().all(|known| key(known) != key(item)) {
            firsts.push(item);
        }
    }
    firsts
}

/// One chart for each curve that any side has of these benchmarks.
pub fn curves(sides: &[Side<'_>], benches: &[Bench]) -> Vec<Figure> {
    let all =
        sides.iter().flat_map(|(_, result)| &result.curves).filter(|curve| benches.contains(&curve.bench));
    distinct(all, Curve::key).into_iter().map(|model| curve(sides, model)).collect()
}

fn curve(sides: &[Side<'_>], model: &Curve) -> Figure {
    let (mut layers, mut highs) = (Vec::new(), Vec::new());
    for (side, (name, result)) in sides.iter().enumerate() {
        let Some(curve) = result.curve(model.bench, &model.metric) else { continue };
        let along = |value: fn(Estimate) -> f64| -> Vec<Xy> {
            curve.points.iter().map(|point| (point.size.as_f64(), value(point.estimate))).collect()
        };
        highs.extend(curve.points.iter().map(|point| point.estimate.interval.1));
        let (ink, medians) = (Ink::Series(side), along(|estimate| estimate.median));
        let band = Plot::Band(along(|estimate| estimate.interval.0), along(|estimate| estimate.interval.1));
        layers.extend([
            Layer::new("", ink, band),
            Layer::new("", ink, Plot::Trace(medians.clone())),
            Layer::new(name, ink, Plot::Points(medians)),
        ]);
    }
    let (title, about, up) = match model.bench {
        Bench::MemoryLatency => {
            layers.extend(kernel_caches(&sides[0].1.conditions).filter(|_| sides.len() == 1));
            let up = Scale::log("latency", shown_unit(model.unit));
            ("Latency of a load".to_owned(), "Each plateau is a cache, but the last is DRAM".to_owned(), up)
        }
        bench => {
            let (name, better) = match model.unit {
                micro::Unit::Nanoseconds => ("time", "lower"),
                _ => ("rate", "higher"),
            };
            let about = format!("The {name} by {}; {better} is better", model.by.label());
            (
                format!("{bench} {}", model.metric),
                about,
                Scale::linear(name, shown_unit(model.unit)).including([0.0]),
            )
        }
    };
    let across = Scale::log(model.by.label(), Unit::Bytes);
    Chart { title: title.into(), about: about.into(), across, up: up.including(highs), layers }.into()
}

fn kernel_caches(conditions: &Conditions) -> impl Iterator<Item = Layer> {
    conditions.caches.iter().map(|cache| {
        let (across, tag) = (cache.size.as_f64(), format!("L{}", cache.level));
        let hint = format!("the kernel's {tag}: {}", Unit::Bytes.show(across)).into();
        Layer::new("the kernel's cache sizes", Ink::Muted, Plot::Flag { across, tag: tag.into(), hint })
    })
}

/// One chart for each entry of these benchmarks whose operations were timed singly, and often enough.
pub fn tails(sides: &[Side<'_>], benches: &[Bench]) -> Vec<Figure> {
    let all = sides.iter().flat_map(|(_, result)| &result.results);
    let drawable = all.filter(|entry| benches.contains(&entry.bench) && upper_half(entry).len() > 1);
    distinct(drawable, Entry::key).into_iter().map(|model| tail(sides, model)).collect()
}

/// p99 is the slowest 1 in 100.
fn rarity(percent: f64) -> f64 {
    100.0 / (100.0 - percent)
}

fn upper_half(entry: &Entry) -> Vec<Xy> {
    let percentiles =
        entry.figure().and_then(|figure| figure.tail.as_ref()).map(|Tail { percentiles, .. }| percentiles);
    let upper = percentiles.into_iter().flatten().filter(|known| (50.0..100.0).contains(&known.percent));
    upper.map(|known| (rarity(known.percent), known.value)).collect()
}

fn tail(sides: &[Side<'_>], model: &Entry) -> Figure {
    let mut layers = Vec::new();
    for (side, (name, result)) in sides.iter().enumerate() {
        let values = result.entry(model.bench, &model.metric).map(upper_half).unwrap_or_default();
        let ink = Ink::Series(side);
        layers.extend([
            Layer::new("", ink, Plot::Trace(values.clone())),
            Layer::new(name, ink, Plot::Points(values)),
        ]);
    }
    Chart {
        title: format!("{} {}", model.bench, model.metric).into(),
        about: "Time by percentile, as far as the samples reach".into(),
        across: Scale::log("percentile", Unit::Rarity).including([rarity(99.0)]),
        up: Scale::linear("time", Unit::Nanoseconds).including([0.0]),
        layers,
    }
    .into()
}
