//! Finds the units and containers in which a named unit's work really runs.

use std::path::Path;

use isobench_linux::systemd;
use isobench_model::parse;
use isobench_names::Name;
use isobench_report::quoted;
use isobench_telemetry::processes::arguments;
use isobench_telemetry::pseudo_file::{self, name_of};

use super::containers;
use super::request::Request;
use super::settings::UnitSettings;
use super::target::{BACKGROUND_SLICE, Target};
use crate::error::{Result, refuse};
use crate::machine::Machine;
use crate::notes::Notes;

const PROPERTIES: [&str; 12] = [
    "Id",
    "LoadState",
    "Slice",
    "SubState",
    "ConsistsOf",
    "FragmentPath",
    "Type",
    "Triggers",
    "Accept",
    "ExecStart",
    "ControlGroup",
    "WorkingDirectory",
];
/// Programs that have their work done in other cgroups, and where that is.
const HANDING_ON: [(&[&str], &str); 4] = [
    (
        &["podman", "podman-compose", "conmon"],
        "its containers run as units of their own; name them as container:NAME",
    ),
    (
        &["docker", "dockerd", "docker-compose", "containerd", "nerdctl"],
        "its containers run as units of their own; name them as container:NAME or compose:PROJECT",
    ),
    (
        &["kubelet", "crio"],
        "its pods run in kubepods.slice; name them as pod:NAMESPACE/NAME or namespace:NAME",
    ),
    (&["libvirtd", "virtqemud"], "its guests run in machine.slice; name them as vm:NAME"),
];
/// With these flags, podman keeps a container in the unit's own cgroup.
const KEEPING: [&str; 4] = ["--cgroups=split", "--cgroups split", "--cgroups=disabled", "--cgroups disabled"];
/// A slice with any of these limits would no longer hold a unit to it that was moved out.
const SLICE_LIMITS: [&str; 6] =
    ["MemoryMax", "MemoryHigh", "CPUQuota", "AllowedCPUs", "IOReadBandwidthMax", "IOWriteBandwidthMax"];
/// An umbrella may stand for sockets, and those for services.
const MOST_STEPS: usize = 3;

struct Finder<'a> {
    machine: &'a Machine,
    /// An export takes a unit that is not here as it was typed.
    is_export: bool,
    force: bool,
    notes: &'a mut Notes,
}

impl Request {
    /// Returns this request with the units that do the work, each in the slice where this machine's systemd has it.
    pub fn resolved(&self, machine: &Machine, force: bool, notes: &mut Notes) -> Result<Self> {
        if !systemd::is_reachable(&machine.root) {
            refuse!(
                "protect sets units up through systemd, which does not run here; -o DIR writes the files for another \
                 machine, and `isobench apply` sets the parameters alone"
            );
        }
        if self.kills_leaks && !systemd::runs_oomd(&machine.root) {
            refuse!(
                "--kill-leaks needs systemd-oomd, which does not run; install it, then run `systemctl enable --now systemd-oomd`"
            );
        }
        Finder { machine, is_export: false, force, notes }.follow_all(self)
    }

    /// As [`Self::resolved`], for other machines. This one's units show what theirs are, where it has them.
    pub fn resolved_for_export(&self, here: &Machine, force: bool, notes: &mut Notes) -> Result<Self> {
        Finder { machine: here, is_export: true, force, notes }.follow_all(self)
    }

    /// With no service to protect, each background service leaves its slice, in which it could yield only to its siblings.
    pub fn with_background_moved(mut self, machine: &Machine) -> Self {
        let is_limited = |slice: Target| {
            machine.assignments(&slice).iter().any(|each| SLICE_LIMITS.contains(&each.key.as_str()))
        };
        for unit in self.background.iter_mut().filter(|_| self.services.is_empty()) {
            let is_placed = machine.assignments(unit).iter().any(|each| each.key == "Slice");
            if unit.is_unit()
                && !unit.name().starts_with("user@")
                && unit.section() == "Service"
                && unit.is_in_usual_slice()
                && !is_placed
                && !unit.parent().iter().flat_map(Target::lineage).any(is_limited)
            {
                *unit = Target::within(BACKGROUND_SLICE, unit.name());
            }
        }
        self
    }
}

impl Finder<'_> {
    fn follow_all(&mut self, request: &Request) -> Result<Request> {
        let mut found = Request { services: Vec::new(), background: Vec::new(), ..request.clone() };
        for (index, unit) in request.units().enumerate() {
            unit.followed()
                .filter(|_| index < request.services.len())
                .map(|name| self.check_runs(name))
                .transpose()?;
            let (parts, own) = (self.follow(unit, MOST_STEPS)?, found.own.remove(unit.name()));
            found
                .own
                .extend(own.iter().flat_map(|own| parts.iter().map(|part| (part.name().to_owned(), *own))));
            let units =
                if index < request.services.len() { &mut found.services } else { &mut found.background };
            units.extend(parts.into_iter().filter(|part| !units.contains(part)).collect::<Vec<_>>());
        }
        Ok(found)
    }

    /// A mistyped service would never get its settings. The background may well run only at night.
    fn check_runs(&self, name: &Name) -> Result<()> {
        let runs = || !UnitSettings::new(Target::Followed(name.clone())).cgroups(self.machine).is_empty();
        if self.force || self.is_export || name.is_pattern() || runs() {
            return Ok(());
        }
        let names = self.machine.names();
        let labels = names.iter().flat_map(|(_, owner)| &owner.labels).map(String::as_str);
        let hint = match parse::nearest(name.as_str(), labels) {
            Some(near) => format!("did you mean {}?", quoted(near)),
            None if !rustix::process::geteuid().is_root() => "only root sees Docker's names.".to_owned(),
            None => "start it first.".to_owned(),
        };
        refuse!("nothing runs as {name}; {hint} With --force, it gets its settings when it starts")
    }

    fn lead(&mut self, unit: &str, names: Vec<Name>) -> Vec<Target> {
        let listed: Vec<&str> = names.iter().map(Name::as_str).collect();
        self.notes.info(format!("{unit} stands for {}, which gets the settings.", listed.join(" and ")));
        names.into_iter().map(Target::Followed).collect()
    }

    /// The name of the container, guest or pod that has this scope or slice now, which outlasts that unit.
    fn lasting_name(&self, unit: &str) -> Option<Name> {
        let names = self.machine.names();
        let (cgroup, _) =
            names.iter().find(|(cgroup, owner)| owner.is_named && cgroup.rsplit('/').next() == Some(unit))?;
        Name::parse(names.label(cgroup)?)?.ok()
    }

    /// The containers that a unit's command, or one that runs in it, starts. While it runs, they have to be found.
    fn containers_of(&self, start: &str, cgroup: &str, folder: &str) -> Vec<Name> {
        let command =
            start.split_once("argv[]=").and_then(|(_, rest)| rest.split(" ; ").next()).unwrap_or_default();
        let running = self.processes(cgroup).into_iter().map(|id| arguments(&self.machine.root, id));
        let lines = [command.split(' ').map(str::to_owned).collect()].into_iter().chain(running);
        let mut all: Vec<Name> = lines
            .flat_map(|words| containers::started_by(&words, folder.trim_start_matches('!').as_ref()))
            .collect();
        all.sort();
        all.dedup();
        all.retain(|name| cgroup.is_empty() || !self.machine.names().cgroups(name).is_empty());
        all
    }

    fn processes(&self, cgroup: &str) -> Vec<u32> {
        let ids = self
            .machine
            .cgroup(cgroup.trim_start_matches('/'))
            .get("cgroup.procs")
            .ok()
            .filter(|_| !cgroup.is_empty());
        ids.iter().flat_map(|ids| ids.lines()).filter_map(|id| id.parse().ok()).collect()
    }

    /// Returns at least one target.
    fn follow(&mut self, unit: &Target, steps: usize) -> Result<Vec<Target>> {
        if !unit.is_unit() {
            return Ok(vec![unit.clone()]);
        }
        let (name, asked) = (unit.name(), unit.askable_name());
        if let Some(lasting) = self.lasting_name(name) {
            return Ok(self.lead(name, vec![lasting]));
        }
        let word = name.strip_suffix(".service").unwrap_or(name);
        let meanings = if self.is_export { Vec::new() } else { self.machine.names().meanings(word) };
        let others = meanings.iter().map(|each| quoted(each.as_str())).collect::<Vec<_>>().join(" or ");
        let is_asked = systemd::is_reachable(&self.machine.root);
        let shown = match is_asked.then(|| systemd::properties(&asked, &PROPERTIES)).transpose() {
            Err(_) if self.is_export => None,
            shown => shown?,
        };
        let get = |key: &str| shown.as_ref().and_then(|shown| shown.get(key)).map_or("", String::as_str);
        let parts = match (get("LoadState"), name.strip_suffix(".socket")) {
            ("loaded", None) if get("Type") == "oneshot" => get("ConsistsOf").to_owned(),
            ("loaded", Some(stem)) if get("Accept") == "yes" => format!("{stem}@.service"),
            ("loaded", Some(_)) => get("Triggers").to_owned(),
            ("loaded", None) => String::new(),
            (_, Some(stem)) if self.is_export => format!("{stem}.service"),
            _ if self.is_export => String::new(),
            ("not-found", _) if self.machine.drop_ins.iter().any(|drop_in| drop_in.unit == name) => {
                refuse!(
                    "there is no unit {name} any more; `sudo isobench protect --remove {}` takes it out of the set-up",
                    quoted(name)
                )
            }
            ("not-found", _) if meanings.len() == 1 => return Ok(self.lead(word, meanings)),
            ("not-found", _) if meanings.len() > 1 => refuse!("{word} fits several things; write {others}"),
            ("not-found", _) => refuse!(
                "there is no unit {name}, and no container, pod or guest runs as {word}; `systemctl list-units --all` lists the \
                 units, and a container that does not run now is container:{word}"
            ),
            (state, _) => refuse!("systemd cannot load {name}: it is {state}; see `systemctl status {name}`"),
        };
        let parts: Vec<Target> = parts
            .split(' ')
            .filter_map(|part| part.trim_matches('"').replace(r"\\", r"\").parse().ok())
            .collect();
        if !parts.is_empty() && steps > 0 {
            let found =
                parts.iter().map(|part| self.follow(part, steps - 1)).collect::<Result<Vec<_>>>()?.concat();
            let names: Vec<&str> = found.iter().map(Target::name).collect();
            self.notes.info(format!(
                "The work of {name} runs in {}, which gets the settings.",
                names.join(" and ")
            ));
            return Ok(found);
        }
        let programs = self.programs(unit, get("ExecStart"), get("ControlGroup"));
        let elsewhere = HANDING_ON
            .iter()
            .find(|(known, _)| programs.iter().any(|program| known.contains(&program.as_str())));
        if let Some((_, place)) =
            elsewhere.filter(|_| !KEEPING.iter().any(|flag| get("ExecStart").contains(flag)))
        {
            let started = self.containers_of(get("ExecStart"), get("ControlGroup"), get("WorkingDirectory"));
            if !started.is_empty() {
                return Ok(self.lead(name, started));
            }
            let text = format!("settings on {name} would not reach its work, since {place}");
            if !self.force {
                refuse!("{text}. --force takes {name} all the same");
            }
            self.notes.warn(text);
        }
        if !meanings.is_empty() && !self.force && !KEEPING.iter().any(|flag| get("ExecStart").contains(flag))
        {
            self.notes.warn(format!(
                "{word} is taken as the unit {name}; if you mean something else, write {others}"
            ));
        }
        if get("LoadState") != "loaded" || (self.is_export && !unit.is_in_usual_slice()) {
            return Ok(vec![unit.clone()]);
        }
        if name.ends_with(".slice")
            && get("SubState") == "dead"
            && get("FragmentPath").is_empty()
            && !self.is_export
        {
            self.notes.warn(format!("nothing runs in {name}, and it has no unit file; check its name"));
        }
        Ok(vec![Target::within(get("Slice"), if asked == name { get("Id") } else { name })])
    }

    /// The programs that a service starts or runs. A shell's script may start one that `ExecStart=` does not show.
    fn programs(&self, unit: &Target, start: &str, cgroup: &str) -> Vec<String> {
        let Some(stem) = unit.name().strip_suffix(".service") else { return Vec::new() };
        if start.is_empty() {
            return vec![stem.to_owned()];
        }
        let path = start.split(' ').find_map(|word| word.strip_prefix("path="));
        let names = |id: u32| pseudo_file::read(self.machine.path(format!("/proc/{id}/comm"))).ok();
        let running: Vec<String> = self.processes(cgroup).into_iter().filter_map(names).collect();
        // A service that calls docker now and then, as a CI runner does, has work of its own too.
        let only_hands_on = running.iter().all(|name| {
            name.ends_with("sh") || HANDING_ON.iter().any(|(known, _)| known.contains(&name.as_str()))
        });
        path.map(|path| name_of(Path::new(path)))
            .into_iter()
            .chain(running.into_iter().filter(|_| only_hands_on))
            .collect()
    }
}
