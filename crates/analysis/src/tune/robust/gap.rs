//! The posterior of aMOF-delta: level, then a ramp from the knee, then level again.
//!
//! A probe tells only between which two footprints the truth lay, and a failed one that it lay
//! beyond the last. Heights are in steps of the ladder. The priors centre on the public runs, and are
//! wider than those 20 drives alone would make them.

use super::posterior::{Cell, DRAWS, log_normal, resample, scatter, student_cdf, vrate_prior};
use super::probes::{LadderProbe, Probes};

const KNEE_MEDIAN: f64 = 57.0;
const KNEE_SPREAD: f64 = 0.6;
/// The ramp's widths, as shares of the knee.
const WIDTHS: [f64; 9] = [0.1, 0.17, 0.28, 0.43, 0.63, 0.9, 1.3, 1.9, 2.8];
const WIDTH_MEDIAN: f64 = 0.8;
const WIDTH_SPREAD: f64 = 0.8;
/// How far the ramp sags below a straight line, and the chance of that.
const SAGS: [(f64, f64); 2] = [(0.0, 0.7), (0.6, 0.3)];
/// The heights before the knee. Below 0, the sized footprint nearly always passes.
const BASES: [f64; 14] = [-0.6, -0.2, 0.1, 0.35, 0.6, 0.85, 1.1, 1.4, 1.75, 2.2, 2.8, 3.5, 4.4, 5.5];
/// A narrow prior here would take a high, level curve for one that rose before the first probe.
const BASE_MEDIAN: f64 = 0.45;
const BASE_SPREAD: f64 = 3.0;
const BASE_TAIL: f64 = 1.25;
const LEAST_RISE: f64 = 1.3;
const RISE_GROWTH: f64 = 1.2;
const RISES: usize = 17;
const RISE_MEDIAN: f64 = 7.0;
const RISE_SPREAD: f64 = 0.7;
/// The noise's scale at height 0, and its chance.
const NOISE_FLOORS: [(f64, f64); 4] = [(0.2, 0.54), (0.42, 0.24), (0.85, 0.15), (1.7, 0.07)];
/// What each step of height adds to that, and its chance.
const NOISE_GROWTHS: [(f64, f64); 3] = [(0.0, 0.58), (0.1, 0.3), (0.25, 0.12)];
const NOISES: usize = NOISE_FLOORS.len() * NOISE_GROWTHS.len();
/// How often a probe lands above the curve for no reason of the curve's, and below it. One stall can
/// fail a good footprint, but little can save a bad one.
const BAD_LUCK: f64 = 0.08;
const GOOD_LUCK: f64 = 0.008;

/// A curve this far below the best, in log weight, is left out. A first pass over a few forms finds
/// a good one to compare with.
const HOPELESS: f64 = 10.0;
const FIRST_PASS_STRIDE: usize = 23;

const LEVELS: usize = 256;
const LOWEST: f64 = -1.0;
const LEVELS_A_STEP: f64 = 8.0;
/// A large merge is taken in this many groups of neighbours.
const MAX_GROUPS: usize = 48;

/// One curve that may be the true one.
#[derive(Clone, Copy, Debug)]
pub struct GapCurve {
    pub knee: f64,
    width: f64,
    sag: f64,
    base: f64,
    rise: f64,
    noise: usize,
    step: f64,
}

fn climbed(vrate: f64, knee: f64, width: f64, sag: f64) -> f64 {
    let share = ((vrate - knee) / width).clamp(0.0, 1.0);
    share - sag * share * (1.0 - share)
}

impl GapCurve {
    fn height(&self, vrate: f64) -> f64 {
        self.base + self.rise * climbed(vrate, self.knee, self.width, self.sag)
    }

    /// The gap at `vrate`, in the unit of MOF.
    pub fn at(&self, vrate: f64) -> f64 {
        self.step * self.height(vrate).max(0.0)
    }

    /// The chance that a probe finds a gap of at most `gap`, in the unit of MOF.
    pub fn chance_within(&self, vrate: f64, gap: f64) -> f64 {
        let height = self.height(vrate);
        student_cdf((gap / self.step - height) / noise_scale(self.noise, height))
    }
}

fn noise_scale(noise: usize, height: f64) -> f64 {
    let (floor, growth) =
        (NOISE_FLOORS[noise % NOISE_FLOORS.len()].0, NOISE_GROWTHS[noise / NOISE_FLOORS.len()].0);
    floor.hypot(growth * height.max(0.0))
}

type ByNoise = [f32; NOISES];

/// The log likelihood of some neighbouring probes, for each height of the curve and each noise.
struct Evidence {
    vrate: f64,
    by_level: Vec<ByNoise>,
}

impl Evidence {
    fn of(group: &[LadderProbe], probes: &Probes) -> Self {
        let rungs = f64::from(probes.ladder.rungs);
        let mut by_level = vec![[0.0; NOISES]; LEVELS];
        for probe in group {
            let step = probe.step / probes.step;
            let (low, high) = match probe.gap.map(|gap| gap / probes.step) {
                None => (Some((rungs - 0.5) * step), None),
                Some(gap) => ((gap >= step / 4.0).then_some(gap - step / 2.0), Some(gap + step / 2.0)),
            };
            for (level, by_noise) in by_level.iter_mut().enumerate() {
                let height = LOWEST + level as f64 / LEVELS_A_STEP;
                let luck = if high.is_some_and(|high| high < height) { GOOD_LUCK } else { BAD_LUCK };
                for (noise, sum) in by_noise.iter_mut().enumerate() {
                    let below = |edge: f64| student_cdf((edge - height) / noise_scale(noise, height));
                    let chance = high.map_or(1.0, below) - low.map_or(0.0, below);
                    *sum += (chance.max(0.0) + luck / (rungs + 1.0)).ln() as f32;
                }
            }
        }
        Self { vrate: group.iter().map(|probe| probe.vrate).sum::<f64>() / group.len() as f64, by_level }
    }

    fn add_to(&self, sums: &mut ByNoise, height: f64) {
        let level = (((height - LOWEST) * LEVELS_A_STEP + 0.5) as usize).min(LEVELS - 1);
        sums.iter_mut().zip(self.by_level[level]).for_each(|(sum, log)| *sum += log);
    }
}

/// A ramp's position and form, before its heights.
#[derive(Clone, Copy)]
struct Form {
    cell: Cell,
    width: f64,
    sag: f64,
    log_prior: f64,
}

impl Form {
    fn climbed(&self, vrate: f64) -> f64 {
        climbed(vrate, self.cell.at(0.5), self.width, self.sag)
    }
}

#[derive(Clone, Copy)]
struct Heights {
    base: f64,
    rise: f64,
    log_prior: f64,
}

fn forms(grid: &[Cell]) -> Vec<Form> {
    let mut forms = Vec::new();
    for (&cell, knee_prior) in grid.iter().zip(vrate_prior(grid, KNEE_MEDIAN, KNEE_SPREAD)) {
        for (width, (sag, chance)) in WIDTHS.into_iter().flat_map(|width| SAGS.map(|sag| (width, sag))) {
            let log_prior = knee_prior + log_normal(width, WIDTH_MEDIAN, WIDTH_SPREAD) + chance.ln();
            forms.push(Form { cell, width: width * cell.at(0.5), sag, log_prior });
        }
    }
    forms
}

/// Every rise for the first base, then for the next.
fn heights() -> Vec<Heights> {
    let with_base = |(index, base): (usize, f64)| {
        let span = BASES[(index + 1).min(BASES.len() - 1)] - BASES[index.saturating_sub(1)];
        (0..RISES).map(move |power| {
            let rise = LEAST_RISE * RISE_GROWTH.powi(power as i32);
            let log_prior = span.ln() - BASE_TAIL * ((base - BASE_MEDIAN) / BASE_SPREAD).powi(2).ln_1p()
                + log_normal(rise, RISE_MEDIAN, RISE_SPREAD);
            Heights { base, rise, log_prior }
        })
    };
    BASES.into_iter().enumerate().flat_map(with_base).collect()
}

fn noise_prior() -> ByNoise {
    let floors = NOISE_FLOORS.len();
    std::array::from_fn(|noise| {
        (NOISE_FLOORS[noise % floors].1 * NOISE_GROWTHS[noise / floors].1).ln() as f32
    })
}

/// The sweep's evidence, in order of vrate.
struct Scorer {
    evidence: Vec<Evidence>,
    /// The most that the evidence from each index on can add.
    best_rest: Vec<ByNoise>,
    heights: Vec<Heights>,
    best: f64,
}

impl Scorer {
    fn new(probes: &Probes) -> Self {
        let group_size = probes.all.len().div_ceil(MAX_GROUPS).max(1);
        let evidence: Vec<_> =
            probes.all.chunks(group_size).map(|group| Evidence::of(group, probes)).collect();
        let mut best_rest = vec![[0.0; NOISES]; evidence.len() + 1];
        for (index, each) in evidence.iter().enumerate().rev() {
            let most = |noise: usize| each.by_level.iter().map(|level| level[noise]).fold(f32::MIN, f32::max);
            best_rest[index] = std::array::from_fn(|noise| best_rest[index + 1][noise] + most(noise));
        }
        Self { evidence, best_rest, heights: heights(), best: f64::MIN }
    }

    /// The curves of this form that are not hopeless beside the best so far, with their log weights.
    fn score(&mut self, form: &Form, mut keep: impl FnMut(Heights, f64)) {
        let shares: Vec<f64> = self.evidence.iter().map(|each| form.climbed(each.vrate)).collect();
        let knee = shares.partition_point(|share| *share == 0.0);
        let top = |sums: &ByNoise| sums.iter().fold(f32::MIN, |top, sum| if *sum > top { *sum } else { top });
        let prior = noise_prior();
        for same_base in self.heights.chunks(RISES) {
            let mut level = prior;
            self.evidence[..knee].iter().for_each(|each| each.add_to(&mut level, same_base[0].base));
            let at_best =
                f64::from(top(&std::array::from_fn(|noise| level[noise] + self.best_rest[knee][noise])));
            for heights in same_base {
                let log_prior = form.log_prior + heights.log_prior;
                if log_prior + at_best < self.best - HOPELESS {
                    continue;
                }
                let mut sums = level;
                for (each, share) in self.evidence[knee..].iter().zip(&shares[knee..]) {
                    each.add_to(&mut sums, heights.base + heights.rise * share);
                }
                let top = top(&sums);
                if log_prior + f64::from(top) > self.best - HOPELESS {
                    let all = top + sums.iter().map(|sum| (sum - top).exp()).sum::<f32>().ln();
                    self.best = self.best.max(log_prior + f64::from(all));
                    keep(*heights, log_prior + f64::from(all));
                }
            }
        }
    }
}

/// [`DRAWS`] curves, each as likely as the next.
pub fn draw(probes: &Probes, grid: &[Cell]) -> Vec<GapCurve> {
    let (mut scorer, forms) = (Scorer::new(probes), forms(grid));
    forms.iter().step_by(FIRST_PASS_STRIDE).for_each(|form| scorer.score(form, |_, _| {}));
    let (mut curves, mut log_weights) = (Vec::new(), Vec::new());
    for form in &forms {
        scorer.score(form, |heights, log_weight| {
            curves.push((form, heights));
            log_weights.push(log_weight);
        });
    }

    let curve = |(number, index): (usize, usize)| {
        let (form, Heights { base, rise, .. }) = curves[index];
        let mut sums = noise_prior();
        scorer
            .evidence
            .iter()
            .for_each(|each| each.add_to(&mut sums, base + rise * form.climbed(each.vrate)));
        let noise = resample(&sums.map(f64::from), NOISES)[number % NOISES];
        let Form { cell, width, sag, .. } = *form;
        GapCurve { knee: cell.at(scatter(number)), width, sag, base, rise, noise, step: probes.step }
    };
    resample(&log_weights, DRAWS).into_iter().enumerate().map(curve).collect()
}
