//! How long each part of a window lasts, in samples.

use isobench_analysis::control_comparison::{cycle_seconds, windows_left};
use isobench_model::control_comparison::{Configuration, ControlComparison, Stage, WindowSpec};
use isobench_model::units::Seconds;

use crate::iocost_params;

/// io.latency halves a neighbour's queue twice a second, from as many as 1024 IOs.
const LATENCY_SETTLE: u32 = 5;
/// A user's commands may have caches and buffers to fill.
const OWN_SETTLE: u32 = 2;
/// Seconds for changing the control, and for the wait for a whole second.
const SWITCH: f64 = 0.7;
/// Seconds for making the files.
const START: f64 = 15.0;

pub(super) struct Timing {
    pub settle: u32,
    pub idle: u32,
    pub window: u32,
}

impl Timing {
    pub fn of(
        WindowSpec { stage, configuration, .. }: WindowSpec,
        comparison @ ControlComparison { method, options, .. }: &ControlComparison,
    ) -> Self {
        if stage == Stage::Peak {
            return Self { settle: 1, idle: 0, window: method.peak_seconds };
        }
        let (cycle, watched) =
            (cycle_seconds(comparison), method.cycle_seconds * u32::from(options.pair.may_have_phases()));
        let is_own = options.pair.own_commands().is_some();
        let takes_long = configuration == Configuration::IoLatency && stage != Stage::Burst;
        Self {
            settle: method.settle_seconds
                + u32::from(takes_long) * LATENCY_SETTLE
                + u32::from(is_own) * OWN_SETTLE,
            idle: if stage == Stage::Burst { method.trial_seconds } else { 0 },
            window: match (stage, configuration) {
                // The latency target rests on this window.
                (Stage::Baseline, Configuration::Alone) => 2 * method.round_seconds,
                (Stage::Baseline, Configuration::NeighbourAlone) if watched > 0 => watched,
                (_, Configuration::NeighbourAlone) if is_own => method.round_seconds.max(cycle),
                (Stage::Baseline | Stage::Tuning(_), _) | (_, Configuration::NeighbourAlone) => {
                    method.trial_seconds.max(cycle)
                }
                (Stage::Round(_), _) => method.round_seconds.max(cycle),
                (Stage::Burst | Stage::Peak, _) => method.round_seconds,
            },
        }
    }
}

/// The estimate leaves out the set-up of a user's commands.
pub fn time_left(comparison: &ControlComparison) -> Seconds {
    let for_window = |spec| {
        let Timing { settle, idle, window } = Timing::of(spec, comparison);
        f64::from(settle + idle + window) + SWITCH
    };
    let model =
        if comparison.needs_model() { iocost_params::estimate(&comparison.origin.profile).0 } else { 0.0 };
    let start = if comparison.windows.is_empty() { START } else { 0.0 };
    Seconds(start + model + windows_left(comparison).into_iter().map(for_window).sum::<f64>())
}
