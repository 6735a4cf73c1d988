//! Everything that a run changes on a host: listed first, journalled next, and only then made.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use isobench_linux::cgroup::{CONTROLLERS, OUR_DIRECTORY, OUR_SCOPE};
use isobench_linux::iocost::{DEBUG_STATS, Iocost};
use isobench_linux::journal::{Change, DiskRef, Journal, Owner, STATE_DIR, SWAP_FILE};
use isobench_linux::limits::{DIRTY_SHARE, LARGEST_IO, STRICT_DIRTY_SHARE};
use isobench_linux::priority::{self, OomPreference};
use isobench_linux::queue;
use isobench_linux::systemd::{self, SleepInhibitor};
use isobench_linux::{filesystem, private, signals, swap};
use isobench_model::extension::{Warning, WarningKind};
use isobench_model::units::Bytes;
use isobench_rig::HostSite;
use isobench_rig::MIN_SWAPPINESS;
use isobench_telemetry::block::Disk;
use isobench_telemetry::{KernelError, memory, pseudo_file};

use crate::{HostError, RequiredResources, Survey};

/// How the name of a run's folder begins.
pub const SCRATCH_PREFIX: &str = "isobench-scratch-";

const MIN_FREE_KIB_OF_LAB: u32 = 2048;
const USUAL_WATERMARK_SCALE: f64 = 10.0;

pub(crate) fn swappiness(survey: &Survey) -> u32 {
    survey.setting(memory::SWAPPINESS).and_then(|text| text.parse().ok()).unwrap_or(MIN_SWAPPINESS)
}

/// The kernel frees a share of all memory at a time, so a large machine would swap in larger bursts than
/// the one that its balloon stands for.
fn short_name(path: &str) -> &str {
    match path {
        memory::MGLRU => "MGLRU",
        memory::ZSWAP => "zswap",
        _ => path.rsplit('/').next().unwrap_or(path),
    }
}

fn watermark_scale(survey: &Survey, needs: &RequiredResources) -> f64 {
    let share = needs.memory.whole().as_f64() / survey.meminfo.total.as_f64();
    (USUAL_WATERMARK_SCALE * share).round().clamp(1.0, USUAL_WATERMARK_SCALE)
}

pub struct TakeoverPlan {
    /// The changes in words, for the user to agree to.
    pub changes: Vec<String>,
    /// What the kernel cannot undo.
    pub lasting: Vec<String>,
    departures: Vec<String>,
    /// The journal's entries, which also cover all that the rig may change later.
    undo: Vec<Change>,
    settings: Vec<(&'static str, String)>,
    scratch: PathBuf,
    swap_file: Option<Bytes>,
    site: HostSite,
    has_oomd: bool,
    trims: bool,
    iocost: Iocost,
}

impl TakeoverPlan {
    pub fn new(
        survey: &Survey,
        needs: &RequiredResources,
        wanted_swappiness: Option<u32>,
    ) -> Result<Self, HostError> {
        let disk = survey.disk.as_ref().map_err(|reason| HostError::Refused(reason.clone()))?;
        let swap_file = Some(needs.swap).filter(|swap| *swap > survey.swap_on_disk());
        let swap = swap_file.unwrap_or(survey.swap_on_disk());
        let mut plan = Self {
            changes: Vec::new(),
            lasting: Vec::new(),
            departures: Vec::from_iter(swap_file.map(|_| "a swap file on this disk".to_owned())),
            undo: Vec::new(),
            settings: Vec::new(),
            // Nobody can prepare a name that they cannot guess.
            scratch: survey.work_dir.join(format!("{SCRATCH_PREFIX}{:016x}", rand::random::<u64>())),
            swap_file,
            site: HostSite {
                disk: disk.number,
                systemd: survey.runs_systemd(),
                swap,
                features: needs.features,
                fill: survey.fill,
                is_trimmed: false,
            },
            has_oomd: systemd::runs_oomd(&survey.root),
            trims: needs.features.model
                && pseudo_file::read_number::<u64>(disk.queue_file("discard_max_bytes")).unwrap_or(0) > 0,
            iocost: Iocost::new(survey.cgroups(), disk.number),
        };
        plan.add_files(survey, needs);
        plan.add_memory(survey, needs, wanted_swappiness);
        plan.add_disk(disk)?;
        plan.add_cgroups(survey)?;
        plan.changes.extend(plan.site.systemd.then(|| "keep the machine from sleeping".to_owned()));
        Ok(plan)
    }

    /// Says how the run differs from the machine that `protect` would leave.
    pub fn caveat(&self) -> Option<Warning> {
        let text = format!("the run has {}, which `protect` does not set", self.departures.join(", "));
        (!self.departures.is_empty()).then_some(Warning { kind: WarningKind::Caveat, text })
    }

    fn add_files(&mut self, survey: &Survey, needs: &RequiredResources) {
        // The journal makes and removes its own folder.
        let new = survey.work_dir.ancestors().filter(|dir| !dir.exists() && dir.as_os_str() != STATE_DIR);
        self.undo.extend(new.map(|dir| Change::Folder { path: dir.to_owned() }));
        self.undo.reverse();
        let mount = survey.mount.as_ref().map(|mount| mount.point.clone());
        self.undo.push(Change::Scratch { path: self.scratch.clone(), mount });
        self.changes.push(format!("make up to {} of files in {}", needs.files, survey.work_dir.display()));
        self.changes.extend(self.swap_file.map(|size| format!("add a swap file of {size} there")));
        self.changes.extend(
            self.trims.then(|| "trim that filesystem's free space for good, as fstrim does".to_owned()),
        );
    }

    fn add_memory(&mut self, survey: &Survey, needs: &RequiredResources, wanted_swappiness: Option<u32>) {
        let swappiness = wanted_swappiness.unwrap_or(swappiness(survey).max(MIN_SWAPPINESS));
        let wanted = [
            (memory::SWAPPINESS, Some(swappiness.to_string())),
            (memory::ZSWAP, Some("N".to_owned())),
            (
                memory::MGLRU,
                (!needs.keeps_mglru && memory::has_mglru(&survey.root)).then(|| "0x0000".to_owned()),
            ),
            (memory::WATERMARK_SCALE, Some(watermark_scale(survey, needs).to_string())),
            // With so little memory, one boost evicts a tenth of it at a stroke.
            (memory::WATERMARK_BOOST, needs.is_tiny().then(|| "0".to_owned())),
            // Huge pages raise this tenfold, and the kernel frees a quarter of it at a time.
            (memory::MIN_FREE, needs.is_tiny().then(|| MIN_FREE_KIB_OF_LAB.to_string())),
            (DEBUG_STATS, Some("Y".to_owned())),
        ];
        for (path, value) in wanted {
            let (Some(found), Some(value)) = (survey.setting(path), value) else { continue };
            if found != value && needs.features.service {
                self.changes.push(format!("set {path} to {value} (now {found})"));
                self.departures.extend(
                    (path != DEBUG_STATS)
                        .then(|| format!("{} at {value} in place of {found}", short_name(path))),
                );
                self.settings.push((path, value));
            }
            self.undo.push(Change::Setting { path: path.into(), found, applied: None });
        }
        self.changes.extend(needs.features.service.then(|| format!(
            "hold all free memory but {}, and run a memory hog: other programs will be swapped out, and slow",
            needs.memory.share
        )));
    }

    fn add_disk(&mut self, disk: &Disk) -> Result<(), KernelError> {
        for (name, found) in queue::as_found(disk) {
            if name == queue::WBT && found != "0" {
                self.lasting.push(
                    "writeback throttling is on again, and then stays on even if you turn iocost on"
                        .to_owned(),
                );
            }
            self.undo.push(Change::Queue { disk: DiskRef::of(disk), name, found, applied: None });
        }
        if self.iocost.is_supported() {
            let found = Box::new(self.iocost.state()?);
            self.undo.push(Change::Iocost { disk: DiskRef::of(disk), found, applied: None, source: None });
        }
        self.changes.push(format!(
            "on {}, set the scheduler, writeback throttling and merging, and throttle all IO with iocost",
            disk.name
        ));
        if self.site.features.comparison {
            self.changes.push(format!(
                "try each IO control in turn, beside a neighbour that will slow all else on {}",
                disk.name
            ));
            self.lasting.push("the module of any scheduler that is tried stays loaded".to_owned());
        }
        // The rig bounds these as `protect` does.
        for name in [LARGEST_IO, DIRTY_SHARE, STRICT_DIRTY_SHARE] {
            let Ok(found) = pseudo_file::read(disk.queue_file(name)) else { continue };
            self.undo.push(Change::Queue {
                disk: DiskRef::of(disk),
                name: name.to_owned(),
                found,
                applied: None,
            });
        }
        self.lasting.push(format!(
            "{} keeps a line in io.cost.model and io.cost.qos, with the settings that it has now",
            disk.name
        ));
        Ok(())
    }

    fn add_cgroups(&mut self, survey: &Survey) -> Result<(), HostError> {
        let systemd = self.site.systemd;
        let ours = survey.cgroups().file(if systemd { OUR_SCOPE } else { OUR_DIRECTORY });
        if ours.exists() && !Journal::is_pending(&survey.root, Owner::Run) {
            let text = format!("{} exists, and no run of isobench's made it; remove it", ours.display());
            return Err(HostError::Refused(text));
        }
        let enabled = survey.cgroups().get("cgroup.subtree_control")?;
        let new: Vec<_> =
            CONTROLLERS.into_iter().filter(|name| enabled.split(' ').all(|on| on != *name)).collect();
        let controllers = if new.is_empty() {
            String::new()
        } else {
            format!(", and turn on the cgroup controller for {}", new.join(" and "))
        };
        self.changes.push(format!("run workloads in {}{controllers}", ours.display()));
        if !systemd {
            self.undo.extend(new.iter().map(|name| Change::Controller { name: (*name).to_owned() }));
        }
        self.undo.push(Change::Cgroup { systemd });
        Ok(())
    }
}

/// A host that has been made ready for the rig. Dropping it puts everything back.
pub struct Takeover<'a> {
    journal: &'a Journal,
    /// The scratch folder, once it has been made.
    scratch: Option<File>,
    pub(crate) site: HostSite,
    pub(crate) has_oomd: bool,
    _awake: Option<SleepInhibitor>,
}

impl<'a> Takeover<'a> {
    /// From here on, a signal only asks the run to stop: see [`signals::defer`].
    pub fn begin(
        journal: &'a Journal,
        plan: &TakeoverPlan,
        with_iocost_off: bool,
    ) -> Result<Self, HostError> {
        signals::defer().map_err(|cause| KernelError::call("catch signals", cause))?;
        journal.record(Owner::Run, &plan.undo)?;
        let mut takeover = Self {
            journal,
            scratch: None,
            site: plan.site,
            has_oomd: plan.has_oomd,
            _awake: plan.site.systemd.then(SleepInhibitor::start).flatten(),
        };
        let failed = |action: &str| {
            let action = format!("{action} {}", plan.scratch.display());
            move |cause| KernelError::call(action, cause)
        };
        let parents = plan
            .scratch
            .parent()
            .map_or(Ok(()), |dir| DirBuilder::new().mode(0o755).recursive(true).create(dir));
        let scratch = takeover.scratch.insert(
            parents.and_then(|()| filesystem::make_scratch(&plan.scratch)).map_err(failed("create"))?,
        );
        takeover.site.is_trimmed = plan.trims && filesystem::trim(scratch);
        if let Some(size) = plan.swap_file {
            swap::add_file(&private::path_of(scratch).join(SWAP_FILE), size)
                .map_err(failed("add a swap file in"))?;
        }
        plan.settings.iter().try_for_each(|(path, value)| isobench_linux::settings::write(path, value))?;
        if with_iocost_off && plan.iocost.state()?.active().is_some() {
            plan.iocost.disable()?;
        }
        // This process steers the run and undoes it, so it must not wait for the disk or be killed.
        priority::set_oom_preference(OomPreference::Never)?;
        priority::lock_in_memory()?;
        Ok(takeover)
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.scratch.as_ref().map(private::path_of).unwrap_or_default()
    }

    /// Puts everything back as dropping does, but reports what could not be put back.
    pub fn end(self) -> Result<(), HostError> {
        Ok(self.journal.undo(Owner::Run).map(drop)?)
    }
}

impl Drop for Takeover<'_> {
    fn drop(&mut self) {
        let _ = self.journal.undo(Owner::Run);
    }
}
