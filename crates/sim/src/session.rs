//! Runs commands on a simulated rig, into a result that is kept in memory.

use std::error::Error;

use isobench_analysis::tune::Solve;
use isobench_experiments::{Observer, Options, Overrides, Session};
use isobench_jobs::{FileStore, Jobs, Request};
use isobench_model::event::Event;
use isobench_model::extension::{METHOD_VERSION, Origin, Provenance};
use isobench_model::job::Job;
use isobench_model::parameters::Parameters;
use isobench_model::profile::{IogenProfile, Profile, SliceProfile};
use isobench_model::spec::{JobSpec, Kind};
use isobench_model::units::Seconds;

use crate::{Drive, SimulatedRig, WarmStart};

pub struct Simulation {
    pub rig: SimulatedRig,
    pub profile: Profile,
    pub jobs: Vec<Job>,
    dither_draw: f64,
}

/// resctl-bench's `run iocost-tune`, with its one run of a minute for each parameter of the model.
pub fn fixed_schedule(profile: &mut Profile) -> Request {
    profile.iogen = IogenProfile { ramp: Seconds(0.0), duration: Seconds(60.0), ..profile.iogen };
    profile.slices = SliceProfile { steady: 1, burst: 1, most: 1 };
    Request::Jobs(vec![JobSpec::new(Kind::IocostTune)])
}

struct Unwatched;

impl Observer for Unwatched {
    fn event(&mut self, _: Event<'_>) {}
}

impl Simulation {
    /// The simulation uses the standard profile.
    pub fn new(drive: &Drive, warm_start: WarmStart, seed: u64) -> Self {
        let rig = SimulatedRig::new(drive.clone(), warm_start, seed);
        let dither_draw = (seed as f64 * std::f64::consts::FRAC_1_PI).fract();
        Self { rig, profile: Profile::standard(), jobs: Vec::new(), dither_draw }
    }

    pub fn run(&mut self, request: &Request, solve: Solve) -> Result<(), Box<dyn Error + Send + Sync>> {
        let plan = request.plan(&self.jobs, Parameters::default(), &self.profile)?;
        let origin = Origin {
            provenance: Provenance::Simulated,
            lab_disk: None,
            host: None,
            method_version: METHOD_VERSION,
            profile: self.profile.clone(),
        };
        let options = Options {
            origin,
            force: false,
            available_memory: None,
            overrides: Overrides::default(),
            caveats: Vec::new(),
            dither_draw: self.dither_draw,
        };
        let jobs = Jobs { all: &mut self.jobs, store: &mut FileStore::default() };
        isobench_jobs::run(&plan, jobs, &mut Session::new(&mut self.rig, &mut Unwatched, options), solve)?;
        Ok(())
    }
}
