//! Decides when a thrashing workload has to go, as oomd would.

use isobench_model::rig::OUT_OF_SWAP;
use isobench_model::scenario::{Name, Watchdog};

const MIN_FREE_SWAP: f64 = 0.1;
/// Pressure counts only with reclaim this recently.
const RECLAIM_SECONDS: u32 = 10;

/// One live workload in one second.
#[derive(Clone, Copy)]
pub(crate) struct Vitals {
    /// Full memory pressure, in percent.
    pub pressure: f64,
    pub reclaimed: bool,
}

#[derive(Clone, Copy, Default)]
struct Distress {
    pressured_seconds: u32,
    seconds_since_reclaim: Option<u32>,
}

impl Distress {
    fn is_fatal(&mut self, vitals: Option<Vitals>, policy: Watchdog) -> bool {
        let Some(vitals) = vitals else {
            *self = Self::default();
            return false;
        };
        self.pressured_seconds =
            if vitals.pressure > policy.pressure { self.pressured_seconds + 1 } else { 0 };
        self.seconds_since_reclaim =
            if vitals.reclaimed { Some(0) } else { self.seconds_since_reclaim.map(|seconds| seconds + 1) };
        self.pressured_seconds >= policy.seconds
            && self.seconds_since_reclaim.is_some_and(|seconds| seconds < RECLAIM_SECONDS)
    }
}

#[derive(Default)]
pub(crate) struct OomPolicy {
    service: Distress,
    hog: Distress,
}

impl OomPolicy {
    /// Whom to kill this second, and why. The hog goes first: that may be enough.
    pub fn victim(
        &mut self,
        policy: Watchdog,
        service: Option<Vitals>,
        hog: Option<Vitals>,
        free_swap_share: f64,
    ) -> Option<(Name, String)> {
        let fatal = [
            (Name::HOG, self.hog.is_fatal(hog, policy)),
            (Name::SERVICE, self.service.is_fatal(service, policy)),
        ];
        if let Some((workload, _)) = fatal.into_iter().find(|(_, fatal)| *fatal) {
            *self = Self::default();
            return Some((
                workload,
                format!(
                    "the watchdog killed it after {} s of memory pressure above {}%",
                    policy.seconds, policy.pressure
                ),
            ));
        }
        let (workload, _) =
            [(Name::HOG, hog), (Name::SERVICE, service)].into_iter().find(|(_, vitals)| vitals.is_some())?;
        (free_swap_share < MIN_FREE_SWAP).then(|| (workload, OUT_OF_SWAP.to_owned()))
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    const POLICY: Watchdog = Watchdog { pressure: 90.0, seconds: 30 };
    const CALM: Vitals = Vitals { pressure: 50.0, reclaimed: true };
    const THRASHING: Vitals = Vitals { pressure: 95.0, reclaimed: true };

    fn first_kill(hog: impl Fn(u32) -> Vitals) -> Option<(u32, Name)> {
        let mut watch = OomPolicy::default();
        (1..100)
            .find_map(|second| Some((second, watch.victim(POLICY, Some(CALM), Some(hog(second)), 0.5)?.0)))
    }

    #[test]
    fn only_unbroken_pressure_with_reclaim_kills() {
        assert_eq!(first_kill(|_| THRASHING), Some((30, Name::HOG)));
        assert_eq!(first_kill(|second| if second % 20 == 0 { CALM } else { THRASHING }), None);
        assert_eq!(first_kill(|second| Vitals { reclaimed: second < 5, ..THRASHING }), None);
    }

    #[test]
    fn low_swap_kills_the_service_only_if_there_is_no_hog() {
        let victim = |service, hog| {
            OomPolicy::default().victim(POLICY, service, hog, 0.05).map(|(workload, _)| workload)
        };
        assert_eq!(victim(Some(THRASHING), Some(CALM)), Some(Name::HOG));
        assert_eq!(victim(Some(THRASHING), None), Some(Name::SERVICE));
        assert_eq!(victim(Some(CALM), Some(THRASHING)), Some(Name::HOG));
        assert_eq!(victim(None, None), None);
    }
}
