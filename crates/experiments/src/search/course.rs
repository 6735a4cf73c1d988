//! Which trial a search runs next. The choice follows from the trials so far, so a search resumes anywhere.

use isobench_analysis::tune::{Bracket, Uncertainty};
use isobench_model::search::{Outcome, ScaleTrial, Search};
use isobench_model::units::Bytes;

pub(super) const FULL_SPEED: f64 = 100.0;
pub(super) const FIRST_VRATE: f64 = 80.0;
/// A pass here leaves the margin above full speed.
const HIGHEST_VRATE: f64 = 125.0;
/// A scale is tried at least this many times as high as one that starved the service.
const RAISE: f64 = 1.25;
/// An answer under this share of the highest pass is checked.
const FAR_UNDER: f64 = 0.6;
const MOST_TRIALS: usize = 40;
/// A default budget gives way until the cliff is bracketed and the answer is rough, or until so many trials.
const OVERTIME_TRIALS: usize = 10;
const MOST_FAILED_CONFIRMATIONS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Next {
    Trial(f64),
    Confirmation(f64),
    /// Go on with a smaller footprint.
    Shrink,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Course {
    pub footprint: Bytes,
    /// Whether the footprint is over the usual one, as for a strong drive.
    pub is_enlarged: bool,
    pub can_shrink: bool,
    /// Whether there is time for another trial, and for the confirmation after it.
    pub has_time: bool,
    /// The user named the budget: it is used up, and not overrun.
    pub is_firm: bool,
    /// How many trials an earlier command had ended with, if this one is to add to them.
    pub refines: usize,
}

impl Course {
    pub fn next(&self, search: &Search) -> Next {
        let (bracket, new_trials) = (Bracket::of(search), &search.trials[self.refines..]);
        let is_unclear = |trial: &ScaleTrial| trial.outcome == Outcome::CouldNotTell;
        let has_held = |trial: &ScaleTrial| trial.is_confirmation && trial.outcome == Outcome::Protected;
        match new_trials {
            [.., before, _] if has_held(before) => return Next::End,
            [.., last] if has_held(last) => return self.check_low_answer(search, &bracket, last),
            [.., last] if last.is_confirmation && is_unclear(last) => return Next::End,
            _ => {}
        }
        let failed_confirmations = new_trials.iter().filter(|trial| trial.is_confirmation).count();
        if failed_confirmations >= MOST_FAILED_CONFIRMATIONS {
            return Next::End;
        }
        // Each unclear trial has been tried twice already.
        let is_stuck = new_trials.iter().rev().take_while(|trial| is_unclear(trial)).count() >= 2;

        let count = search.scaled().count();
        let telling = search.vrates(Outcome::Protected).count() + search.disturbed().count();
        let candidate = bracket.candidate();
        let is_bracketed = bracket.failure().is_some() || bracket.pass() >= Some(HIGHEST_VRATE);
        let wants_more = match (candidate, self.is_firm) {
            _ if is_stuck || failed_confirmations > 0 || count >= MOST_TRIALS => false,
            (None, is_firm) => self.has_time || !is_firm,
            (Some(_), true) => self.has_time && bracket.uncertainty() > 1.0,
            (Some(_), false) if self.has_time => bracket.uncertainty() > Uncertainty::SOLID,
            (Some(_), false) => {
                (!is_bracketed || bracket.uncertainty() > Uncertainty::ROUGH) && telling < OVERTIME_TRIALS
            }
        };
        match (wants_more, candidate) {
            (true, None) => self.towards_a_pass(search, &bracket),
            (true, Some(candidate)) => match to_tenths(bracket.cliff().min(HIGHEST_VRATE)) {
                vrate if vrate >= self.least(search) => Next::Trial(vrate),
                _ => self.confirm(search, &bracket, candidate),
            },
            (false, Some(_)) if new_trials.is_empty() && search.confirmation().is_some() => Next::End,
            (false, Some(candidate)) => self.confirm(search, &bracket, candidate),
            (false, None) => Next::End,
        }
    }

    /// Flukes can step an answer far under the passes. One more window then tries halfway up to the last failure.
    fn check_low_answer(&self, search: &Search, bracket: &Bracket<'_>, confirmed: &ScaleTrial) -> Next {
        let passes = self.here(search).filter(|(_, trial)| trial.outcome == Outcome::Protected);
        let highest = passes.map(|(vrate, _)| vrate).fold(0.0, f64::max).min(bracket.ceiling());
        match confirmed.vrate.zip(bracket.overruled_from()) {
            Some((answer, failed)) if answer < FAR_UNDER * highest && answer < failed && !self.is_firm => {
                Next::Confirmation(to_tenths((answer * failed).sqrt()))
            }
            _ => Next::End,
        }
    }

    /// The trials at this footprint, with their vrates.
    fn here<'a>(&self, search: &'a Search) -> impl Iterator<Item = (f64, &'a ScaleTrial)> {
        search.scaled().filter(|(_, trial)| trial.footprint == self.footprint)
    }

    fn times_starved(&self, search: &Search, vrate: f64) -> usize {
        self.here(search)
            .filter(|(other, trial)| *other == vrate && trial.outcome == Outcome::Starved)
            .count()
    }

    /// The lowest vrate worth trying at this footprint. Near the cliff, a service that catches up after a stall looks starved. So a
    /// starved trial with a pass below it or just above it is taken as a fluke, unless it happens again.
    fn least(&self, search: &Search) -> f64 {
        let is_refuted = |vrate: f64, starved: &ScaleTrial| {
            !starved.is_confirmation
                && self.times_starved(search, vrate) == 1
                && self.here(search).any(|(other, trial)| {
                    trial.outcome == Outcome::Protected && other < to_tenths(RAISE * vrate)
                })
        };
        let starved = self
            .here(search)
            .filter(|(vrate, trial)| trial.outcome == Outcome::Starved && !is_refuted(*vrate, trial));
        starved.map(|(vrate, _)| to_tenths(RAISE * vrate)).fold(search.floor, f64::max)
    }

    /// Halves the scale while the hog disturbs, and raises it while the service starves. A footprint for
    /// which no scale is left is too large for this disk.
    fn towards_a_pass(&self, search: &Search, bracket: &Bracket<'_>) -> Next {
        let least = self.least(search);
        let give_up = if self.can_shrink { Next::Shrink } else { Next::End };
        // A drive that fails twice is not so strong after all.
        if self.is_enlarged && self.can_shrink && self.here(search).count() >= 2 {
            return Next::Shrink;
        }
        let Some(disturbed) = bracket.failure().filter(|_| search.footprint() == Some(self.footprint)) else {
            let vrate = FIRST_VRATE.max(least);
            return if vrate <= FULL_SPEED { Next::Trial(vrate) } else { give_up };
        };
        if least < disturbed {
            return Next::Trial(to_tenths(disturbed / 2.0).max(least));
        }
        // The finding that nothing protects must not rest on one trial.
        match search.disturbed().count() {
            1 if self.times_starved(search, disturbed) == 0 => Next::Trial(disturbed),
            _ => give_up,
        }
    }

    /// A smaller footprint is better than a smaller margin. Without one, the scale rises up to the pass.
    fn confirm(&self, search: &Search, bracket: &Bracket<'_>, candidate: f64) -> Next {
        let least = self.least(search);
        let raised = least.min(bracket.pass().unwrap_or(0.0)).min(bracket.ceiling());
        let was_tried = |vrate: f64| {
            search.trials[self.refines..].iter().any(|trial| {
                trial.is_confirmation && (trial.vrate, trial.footprint) == (Some(vrate), self.footprint)
            })
        };
        match candidate {
            _ if candidate < least && self.can_shrink => Next::Shrink,
            _ if was_tried(candidate.max(raised)) => Next::End,
            _ => Next::Confirmation(candidate.max(raised)),
        }
    }
}

fn to_tenths(vrate: f64) -> f64 {
    (10.0 * vrate).round() / 10.0
}

#[cfg(test)]
mod tests {
    use isobench_model::search::Outcome::{CouldNotTell, Disturbed, Protected, Starved};
    use isobench_model::units::Span;
    use rand::SeedableRng;
    use rand::seq::IndexedRandom;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    const FLOOR: f64 = 5.0;
    const USUAL: Bytes = Bytes(3);

    /// Runs a search with time for seven trials. `disk` gets a trial's number, vrate, footprint of 3 down to 1, and
    /// whether it is a confirmation.
    fn search(disk: impl FnMut(usize, f64, u64, bool) -> Outcome) -> Search {
        search_under(None, disk)
    }

    fn search_under(ceiling: Option<f64>, disk: impl FnMut(usize, f64, u64, bool) -> Outcome) -> Search {
        search_from(Search::new(Bytes(1), FLOOR, ceiling), USUAL, disk)
    }

    fn search_from(
        mut search: Search,
        mut footprint: Bytes,
        mut disk: impl FnMut(usize, f64, u64, bool) -> Outcome,
    ) -> Search {
        loop {
            let (number, can_shrink) = (search.trials.len(), footprint.0 > 1);
            let course = Course {
                footprint,
                is_enlarged: footprint > USUAL,
                can_shrink,
                has_time: number < 7,
                is_firm: false,
                refines: 0,
            };
            let (vrate, is_confirmation) = match course.next(&search) {
                Next::Trial(vrate) => (vrate, false),
                Next::Confirmation(vrate) => (vrate, true),
                Next::Shrink => {
                    footprint.0 -= 1;
                    continue;
                }
                Next::End => return search,
            };
            search.trials.push(ScaleTrial {
                period: Span::default(),
                vrate: Some(vrate),
                footprint,
                is_confirmation,
                outcome: disk(number, vrate, footprint.0, is_confirmation),
                finding: String::new(),
                isol: None,
                seconds: Vec::new(),
                baseline: None,
            });
        }
    }

    fn answer(search: &Search) -> Option<f64> {
        search.confirmation().filter(|(_, trial)| trial.outcome == Protected).map(|(vrate, _)| vrate)
    }

    fn below(cliff: f64, vrate: f64) -> Outcome {
        if vrate < cliff { Protected } else { Disturbed }
    }

    #[test]
    fn the_answer_keeps_its_margin_below_any_cliff() {
        for cliff in (10..=120).step_by(5).map(f64::from) {
            let ratio = answer(&search(|_, vrate, _, _| below(cliff, vrate))).unwrap() / cliff;
            assert!((0.7..0.9).contains(&ratio), "{cliff}: {ratio}");
        }
        let no_cliff = search(|_, _, _, _| Protected);
        assert_eq!((answer(&no_cliff), no_cliff.trials.len() <= 4), (Some(100.0), true));
    }

    #[test]
    fn the_answer_on_a_capped_disk_stays_under_its_ceiling() {
        assert_eq!(answer(&search_under(Some(90.0), |_, _, _, _| Protected)), Some(90.0));
        let needs = |footprint: u64| 32.0 * footprint as f64;
        let shrunk = search_under(
            Some(90.0),
            |_, vrate, size, _| if vrate < needs(size) { Starved } else { Protected },
        );
        assert_eq!((answer(&shrunk), shrunk.footprint()), (Some(90.0), Some(Bytes(2))));
    }

    #[test]
    fn no_single_fluke_derails_it() {
        for cliff in [30.0, 60.0, 90.0, 1000.0] {
            for (fluke, wrong) in
                (0..8).flat_map(|at| [Protected, Disturbed, Starved].map(|wrong| (at, wrong)))
            {
                let found =
                    search(|number, vrate, _, _| if number == fluke { wrong } else { below(cliff, vrate) });
                let ratio = answer(&found).unwrap() / f64::min(cliff, HIGHEST_VRATE);
                assert!(
                    (0.5..1.0).contains(&ratio),
                    "{cliff}, {wrong} at {fluke}: {ratio}, {:?}",
                    found.trials
                );
            }
        }
    }

    #[test]
    fn a_ceiling_on_writes_holds_the_answer_and_ends_the_search_early() {
        let start = Search { write_ceiling: Some(12.0), ..Search::new(Bytes(1), FLOOR, None) };
        let found = search_from(start, USUAL, |_, vrate, _, _| below(54.0, vrate));
        assert!(answer(&found) == Some(12.0) && found.trials.len() <= 4, "{:?}", found.trials);
    }

    #[test]
    fn a_trial_that_looks_starved_just_under_a_pass_shrinks_nothing() {
        let mut has_starved = false;
        let found = search(|number, vrate, _, _| {
            let starves =
                number > 1 && (36.0..40.0).contains(&vrate) && !std::mem::replace(&mut has_starved, true);
            if starves { Starved } else { below(40.5, vrate) }
        });
        assert!(found.footprint() == Some(Bytes(3)) && answer(&found) > Some(28.0), "{:?}", found.trials);
    }

    #[test]
    fn confirmations_that_fail_by_chance_cost_little_and_a_failed_check_costs_nothing() {
        let with_failures = |failing: &[usize]| {
            let mut count = 0;
            answer(&search(|_, vrate, _, is_whole| {
                count += usize::from(is_whole);
                if is_whole && failing.contains(&count) { Disturbed } else { below(36.0, vrate) }
            }))
            .unwrap()
        };
        let [clean, once, twice, unchecked] = [&[][..], &[1], &[1, 2], &[1, 2, 4]].map(with_failures);
        assert!(
            once > 0.79 * clean && twice > 0.63 * clean && unchecked > 0.5 * clean && unchecked < twice,
            "{clean} {once} {twice} {unchecked}"
        );
    }

    #[test]
    fn harm_that_only_a_whole_window_shows_lowers_the_answer() {
        let found = search(|_, vrate, _, is_whole| if is_whole { below(50.0, vrate) } else { Protected });
        assert!((25.0..45.0).contains(&answer(&found).unwrap()));
    }

    #[test]
    fn starving_raises_the_scale_or_shrinks_the_footprint_and_never_lowers_the_scale() {
        let raised = search(|_, vrate, _, _| if vrate < 90.0 { Starved } else { Protected });
        assert_eq!((answer(&raised), raised.footprint()), (Some(100.0), Some(Bytes(3))));

        let needs = |footprint: u64| 20.0 * footprint as f64;
        let shrunk =
            search(|_, vrate, size, _| if vrate < needs(size) { Starved } else { below(60.0, vrate) });
        assert!((40.0..60.0).contains(&answer(&shrunk).unwrap()) && shrunk.footprint() == Some(Bytes(2)));

        let hopeless = search(|_, _, _, _| Starved);
        assert!(answer(&hopeless).is_none() && hopeless.vrates(Starved).all(|vrate| vrate > 75.0));
    }

    #[test]
    fn whatever_the_disk_does_no_trial_starves_more_than_twice() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..300 {
            let usual = [Protected, Disturbed, Starved, Starved, Starved];
            let found = search(|_, _, _, _| *usual.choose(&mut random).unwrap());
            let starved: Vec<_> = (found.trials.iter())
                .filter(|trial| trial.outcome == Starved && !trial.is_confirmation)
                .map(|trial| (trial.vrate, trial.footprint))
                .collect();
            let repeats = |one| starved.iter().filter(|other| *other == one).count();
            assert!(starved.iter().all(|one| repeats(one) <= 2), "{:?}", found.trials);
        }
    }

    #[test]
    fn a_footprint_that_nothing_protects_gives_way_to_a_smaller_one() {
        let found = search(|_, vrate, size, _| if size == 3 { Disturbed } else { below(60.0, vrate) });
        assert!((40.0..56.0).contains(&answer(&found).unwrap()) && found.footprint() == Some(Bytes(2)));
    }

    #[test]
    fn an_enlarged_footprint_is_kept_only_if_one_of_its_first_two_trials_passes() {
        let enlarged = |cliff_there: f64| {
            let start = Search::new(Bytes(1), FLOOR, None);
            search_from(start, Bytes(4), |_, vrate, size, _| {
                below(if size == 4 { cliff_there } else { 60.0 }, vrate)
            })
        };
        assert_eq!(enlarged(50.0).footprint(), Some(Bytes(4)));
        let weak = enlarged(15.0);
        assert_eq!(weak.trials.iter().filter(|trial| trial.footprint == Bytes(4)).count(), 2);
        assert!(weak.footprint() == Some(USUAL) && answer(&weak) > Some(35.0), "{:?}", weak.trials);
    }

    #[test]
    fn a_search_that_cannot_succeed_ends_soon_and_confirms_nothing() {
        let disturbed = search(|_, _, _, _| Disturbed);
        assert_eq!(
            disturbed.vrates(Disturbed).collect::<Vec<_>>(),
            [80.0, 40.0, 20.0, 10.0, FLOOR].repeat(3)
        );
        assert_eq!(search(|_, _, _, _| CouldNotTell).trials.len(), 2);
        let squeezed = search(|_, vrate, _, _| if vrate < 25.0 { Starved } else { Disturbed });
        assert!(squeezed.confirmation().is_none() && squeezed.trials.len() <= 18, "{:?}", squeezed.trials);
    }
}
