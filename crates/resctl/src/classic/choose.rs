//! How each rule picks its vrates from the curves alone, as resctl-bench does.

use isobench_analysis::tune::{Curves, Unsolved, VrateSpan};
use isobench_model::series::SeriesName;
use isobench_model::tune::Target;

const MAX_MARGIN: f64 = 0.1;
const MARGIN_GAIN: f64 = 800.0;

pub fn vrates(curves: &Curves<'_>, target: &Target) -> Result<VrateSpan, Unsolved> {
    let pinned = match target {
        Target::VrateRange((low, high), _) => return Ok(VrateSpan { low: *low, high: *high }),
        Target::LatRange(name, shares) => return curves.latency_range(*name, *shares),
        Target::MOFMax => maximum(curves, SeriesName::Mof)?,
        Target::AMOFMax => maximum(curves, SeriesName::Amof)?,
        Target::AMOFMaxVrate => curves.clipped(SeriesName::Amof)?.range().high,
        Target::AMOFDeltaMin => last_minimum(curves, SeriesName::AmofDelta)?,
        Target::IsolatedBandwidth => {
            let amof = curves.clipped(SeriesName::Amof)?;
            let between =
                VrateSpan { low: last_minimum(curves, SeriesName::AmofDelta)?, high: amof.range().high };
            between.hold(amof.with_margin(amof.last_maximum(), margin(curves)))
        }
    };
    Ok(VrateSpan::point(pinned))
}

/// How far to stay from a knee, as a share of its vrate: more where MOF is steep and noisy.
fn margin(curves: &Curves<'_>) -> f64 {
    let (Ok(mof), Ok(series)) = (curves.curve(SeriesName::Mof), curves.series(SeriesName::Mof)) else {
        return 0.0;
    };
    if mof.is_level() {
        return 0.0;
    }
    let (bottom, top) = (mof.last_minimum(), mof.first_maximum());
    let slope = (top.y - bottom.y) / (top.x - bottom.x);
    (MARGIN_GAIN * slope * series.error / top.y).min(MAX_MARGIN)
}

fn last_minimum(curves: &Curves<'_>, name: SeriesName) -> Result<f64, Unsolved> {
    let curve = curves.clipped(name)?;
    Ok(curve.with_margin(curve.last_minimum(), margin(curves)))
}

/// Where every vrate offloads as much, the impact on request latency decides.
fn maximum(curves: &Curves<'_>, name: SeriesName) -> Result<f64, Unsolved> {
    let curve = curves.clipped(name)?;
    if !curve.is_level() {
        return Ok(curve.with_margin(curve.first_maximum(), margin(curves)));
    }
    Ok(curve.range().hold(last_minimum(curves, SeriesName::LatImp).unwrap_or(curve.range().low)))
}
