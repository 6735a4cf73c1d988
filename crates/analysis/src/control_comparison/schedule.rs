//! The order of the windows. It follows from those that have run, so a comparison resumes from its file alone.

use isobench_model::control::IoControl;
use isobench_model::control_comparison::{Configuration, ControlComparison, Stage, WindowSpec};

use super::ladder::{Baselines, Tuning};

const BASELINES: [Configuration; 3] =
    [Configuration::Alone, Configuration::NeighbourAlone, Configuration::None];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Window(WindowSpec),
    /// Measuring the model comes after the baselines, so that a command that is at fault is found soon.
    Model,
    End,
}

fn baseline() -> impl Iterator<Item = WindowSpec> {
    BASELINES.into_iter().map(|configuration| WindowSpec {
        stage: Stage::Baseline,
        configuration,
        control: IoControl::None,
    })
}

/// The windows that follow the tuning.
fn final_windows(comparison: &ControlComparison, chosen: &[(Configuration, IoControl)]) -> Vec<WindowSpec> {
    let bare = |configuration| (configuration, IoControl::None);
    let together: Vec<_> = [bare(Configuration::None)].into_iter().chain(chosen.iter().copied()).collect();
    let mut turns =
        [&[bare(Configuration::Alone)][..], &together, &[bare(Configuration::NeighbourAlone)]].concat();
    let spec = |stage| {
        move |(configuration, control): (Configuration, IoControl)| WindowSpec {
            stage,
            configuration,
            control,
        }
    };
    let mut specs = Vec::new();
    for round in 0..comparison.method.rounds {
        specs.extend(turns.iter().copied().map(spec(Stage::Round(round))));
        // Reversing the order keeps a drift from favouring any configuration.
        turns.reverse();
    }
    specs.extend(together.iter().copied().map(spec(Stage::Burst)));
    specs.extend(together.into_iter().filter(|_| comparison.method.peak_seconds > 0).map(spec(Stage::Peak)));
    // The as-is rounds come last: without its protection the service may lose memory that it is slow to get back.
    specs.extend(
        (0..comparison.method.rounds).map(|round| spec(Stage::Round(round))(bare(Configuration::AsIs))),
    );
    specs
}

fn is_due(comparison: &ControlComparison) -> impl Fn(&WindowSpec) -> bool {
    |spec| comparison.window(spec.stage, spec.configuration).is_none()
}

pub fn next(comparison: &ControlComparison) -> Next {
    let due = baseline().find(is_due(comparison));
    let (None, Some(baselines)) = (due, Baselines::of(comparison)) else {
        return due.map_or(Next::End, Next::Window);
    };
    if comparison.needs_model() {
        return Next::Model;
    }
    let mut chosen = Vec::new();
    for configuration in comparison.controls() {
        match baselines.tune(configuration) {
            Tuning::Try(rung, control) => {
                return Next::Window(WindowSpec { stage: Stage::Tuning(rung), configuration, control });
            }
            Tuning::Chosen(control) => chosen.push((configuration, control)),
        }
    }
    final_windows(comparison, &chosen).into_iter().find(is_due(comparison)).map_or(Next::End, Next::Window)
}

/// The windows still to run, for an estimate of the time. Their rungs and settings are guesses.
pub fn windows_left(comparison: &ControlComparison) -> Vec<WindowSpec> {
    let mut specs: Vec<WindowSpec> = baseline().filter(is_due(comparison)).collect();
    let baselines = Baselines::of(comparison).filter(|_| !comparison.needs_model());
    for configuration in comparison.controls() {
        let is_tuning =
            |spec: &WindowSpec| spec.configuration == configuration && matches!(spec.stage, Stage::Tuning(_));
        let tried = comparison.windows.iter().filter(|window| is_tuning(&window.spec)).count();
        let usual: usize = if configuration == Configuration::Bfq { 2 } else { 5 };
        let left = match baselines.as_ref().map(|baselines| baselines.tune(configuration)) {
            Some(Tuning::Chosen(_)) => 0,
            _ => usual.saturating_sub(tried).max(1),
        };
        specs.extend((0..left).map(|rung| WindowSpec {
            stage: Stage::Tuning(rung),
            configuration,
            control: IoControl::None,
        }));
    }
    let any: Vec<_> = comparison.controls().map(|configuration| (configuration, IoControl::None)).collect();
    specs.extend(final_windows(comparison, &any).into_iter().filter(is_due(comparison)));
    specs
}
