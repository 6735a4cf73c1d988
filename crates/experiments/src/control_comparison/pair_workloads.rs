//! The workloads that run as a comparison's service and neighbour.

use isobench_model::control_comparison::{Builtin, ControlComparison, Gauge, OwnPair, Pair, TrySizes};
use isobench_model::load::{Command, Lifetime, Noise, Request, Shell};
use isobench_model::scenario::{Name, Program, Role, Workload};
use isobench_model::units::Bytes;

use crate::{Session, memory};

/// The heap pages that each request touches.
const HEAP_PAGES: u32 = 4;

pub(super) const NEIGHBOUR: Name = Name::new("neighbour");
pub(super) const LOAD: Name = Name::new("load");
const PROBE: Name = Name::new("probe");
const READY: Name = Name::new("readiness-check");

#[derive(Clone)]
pub(super) struct PairWorkloads {
    pub pair: Pair,
    /// The set-up commands of the service and of the neighbour.
    pub setups: [Option<(Name, Workload)>; 2],
    /// A user's service, and the command that waits until it is ready.
    pub server: Option<Workload>,
    pub ready: Option<(Name, Workload)>,
    pub load: Option<Workload>,
    /// The request that isobench sends at a set rate.
    pub paced: Option<(Name, Request)>,
    pub neighbour: (Name, Workload),
}

impl PairWorkloads {
    pub fn of(comparison: &ControlComparison, session: &Session, shell: &Shell) -> Self {
        match &comparison.options.pair {
            Pair::Builtin(builtin) => Self::builtin(*builtin, comparison.method, session),
            Pair::Own(commands) => Self::from_commands(commands, shell),
        }
    }

    fn builtin(
        builtin: Builtin,
        method @ TrySizes { file_size, block, threads, .. }: TrySizes,
        session: &Session,
    ) -> Self {
        let (sizes, cpus) = (session.profile().memory, session.rig.machine().report.nr_cpus);
        let noise = |noise| (NEIGHBOUR, Workload::new(Role::Neighbour, Program::Noise(noise)));
        let query = Request::Query { file_size, heap: Bytes(0), pages: HEAP_PAGES };
        let (request, mut neighbour) = match builtin {
            Builtin::Backup => (query, noise(Noise::Copy { file_size, block, threads })),
            Builtin::Fsync => (Request::Commit, noise(Noise::Syncs { threads })),
            Builtin::Writeback => (query, noise(Noise::Writes { file_size: method.written_file() })),
            Builtin::Cpu => (query, noise(Noise::Spins { threads: 2 * cpus })),
            Builtin::Leak => {
                let hog = Program::MemoryHog(memory::leak(sizes));
                let query =
                    Request::Query { file_size, heap: memory::heap_beside_leak(sizes), pages: HEAP_PAGES };
                (query, (Name::HOG, Workload::new(Role::Neighbour, hog)))
            }
        };
        neighbour.1.memory = (builtin == Builtin::Writeback).then_some(file_size);
        let (pair, paced) = (Pair::Builtin(builtin), Some((Name::SERVICE, request)));
        Self { pair, setups: [None, None], server: None, ready: None, load: None, paced, neighbour }
    }

    fn from_commands(commands: &OwnPair, shell: &Shell) -> Self {
        let shell_of = |name: &Name| Shell { log: shell.log.join(format!("{name}.log")), ..shell.clone() };
        let command = |name: Name, role, script: &String, lifetime| {
            let is_gauged = name == if commands.load.is_some() { LOAD } else { Name::SERVICE };
            let lines = if let (Gauge::Lines(pattern), true) = (&commands.gauge, is_gauged) {
                Some(pattern.clone())
            } else {
                None
            };
            let command = Command { shell: shell_of(&name), script: script.clone(), lifetime, lines };
            (name, Workload::new(role, Program::Command(command)))
        };
        let setups =
            [("service-setup", &commands.service.setup), ("neighbour-setup", &commands.neighbour.setup)];
        let (_, server) =
            command(Name::SERVICE, Role::Protected, &commands.service.command, Lifetime::Forever);
        let (_, neighbour) =
            command(NEIGHBOUR, Role::Neighbour, &commands.neighbour.command, Lifetime::Repeated);
        let request = match &commands.gauge {
            Gauge::Probe(script) => Some(Request::Probe { shell: shell_of(&PROBE), script: script.clone() }),
            Gauge::Http { address, body } => Some(Request::Http {
                address: address.clone(),
                body: body.clone(),
                log: shell_of(&PROBE).log,
            }),
            Gauge::Lines(_) | Gauge::Pressure => None,
        };
        Self {
            pair: Pair::Own(Box::new(commands.clone())),
            setups: setups.map(|(name, script)| {
                Some(command(
                    Name::new(name),
                    Role::Protected,
                    script.as_ref()?,
                    Lifetime::Once(commands.timeout),
                ))
            }),
            server: Some(Workload { memory: commands.service.memory, ..server }),
            ready: commands.ready.as_ref().map(|script| {
                command(READY, Role::Protected, script, Lifetime::UntilSuccess(commands.timeout))
            }),
            load: commands
                .load
                .as_ref()
                .map(|script| command(LOAD, Role::Protected, script, Lifetime::Disposable).1),
            paced: request.map(|request| (PROBE, request)),
            neighbour: (NEIGHBOUR, Workload { memory: commands.neighbour.memory, ..neighbour }),
        }
    }

    pub fn drives_itself(&self) -> bool {
        self.pair.own_commands().is_some_and(OwnPair::drives_itself)
    }
}
