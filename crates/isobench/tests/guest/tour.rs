//! Each page of the tour against what its scene does, at 80x24. `make test-tour` runs these.

use std::time::Duration;

use crate::common::Scratch;
use crate::common::terminal::Terminal;
use crate::turn;

const MIB: f64 = (1 << 20) as f64;
/// A claim has to hold for so many seconds on end.
const STEADY: usize = 4;
const PATIENCE: usize = 60;

/// A row of the table. Sizes are bytes, and shares are percentages.
#[derive(Clone, Copy, Debug)]
struct Row {
    swap: f64,
    cpu: f64,
    disk: f64,
    /// Of CPU, memory and IO.
    pressure: [f64; 3],
}

#[derive(Clone, Copy, Debug)]
struct Figures {
    /// Over its target.
    rate: f64,
    p99: f64,
    service: Row,
    neighbours: Row,
}

fn quantity(text: &str) -> Option<f64> {
    let mut words = text.split([' ', '%', '/']).filter(|word| !word.is_empty());
    let number: f64 = words.next()?.parse().ok()?;
    let units = [("µs", 1e-6), ("ms", 1e-3), ("KiB", 1024.0), ("MiB", MIB), ("GiB", 1024.0 * MIB)];
    let unit = words.next();
    Some(number * units.iter().find(|(name, _)| Some(*name) == unit).map_or(1.0, |(_, size)| *size))
}

impl Figures {
    fn on(screen: &str) -> Option<Self> {
        let after = |label: &str| Some(screen.split_once(label)?.1.lines().next()?.to_owned());
        let row = |name: &str| {
            let line = screen.lines().rfind(|line| line.starts_with(&format!("{name:10} ")))?;
            let cell = |from, to| quantity(line.get(from..to)?);
            let pressure = [cell(48, 63)?, cell(63, 71)?, cell(71, 77)?];
            Some(Row { swap: cell(20, 30)?, cpu: cell(30, 35)?, disk: cell(35, 47)?, pressure })
        };
        let rates = after("Requests/s: ")?;
        Some(Self {
            rate: quantity(&rates)? / quantity(rates.split_once(" of ")?.1)?,
            p99: quantity(&after("p99 latency: ")?)?,
            service: row("service")?,
            neighbours: row("neighbours")?,
        })
    }

    fn keeps_its_rate(&self) -> bool {
        self.rate > 0.85
    }
}

struct Reader(Terminal);

impl Reader {
    fn open(&self, key: &str, title: &str) {
        self.0.press(key);
        self.0.await_all(&[title]);
        self.0.await_screen(|screen| Figures::on(screen).is_some());
    }

    fn press(&self, key: &str, line: &str) {
        self.0.tmux(&["send-keys", "-l", "--", key]);
        self.0.await_all(&["Written to the kernel", line]);
    }

    /// Prints the screen once the claim has held, and returns the middle one of those seconds by latency.
    fn sees(&self, claim: &str, holds: impl Fn(&Figures) -> bool) -> Figures {
        let (mut streak, mut all) = (Vec::new(), Vec::new());
        for _ in 0..PATIENCE {
            std::thread::sleep(Duration::from_secs(1));
            let screen = self.0.screen();
            all.push(Figures::on(&screen));
            match Figures::on(&screen).filter(&holds) {
                Some(figures) => streak.push(figures),
                None => streak.clear(),
            }
            if streak.len() == STEADY {
                println!("=== {claim}\n{screen}");
                streak.sort_by(|one, other| one.p99.total_cmp(&other.p99));
                return streak[STEADY / 2];
            }
        }
        panic!("never: {claim}\n{}\n{:?}", self.0.screen(), &all[PATIENCE - 5..]);
    }
}

fn weights(reader: &Reader) {
    reader.open("1", "cgroups and weights");
    reader.sees("the service has its rate", |now| now.keeps_its_rate() && now.neighbours.disk > 0.0);
    reader.press("w", "echo 100 > workload/io.weight");
    reader.sees("the rate falls", |now| (0.35..0.85).contains(&now.rate));
    reader.press("w", "echo 50 > workload/io.weight");
    reader.sees("the service all but stops", |now| now.rate < 0.3);
    reader.press("w", "echo 500 > workload/io.weight");
    reader.sees("the rate is back", Figures::keeps_its_rate);
}

fn memory(reader: &Reader) {
    reader.open("2", "Memory protection");
    let alone = reader.sees("the service is well", Figures::keeps_its_rate);
    reader.press("l", "system/leak/cgroup.procs");
    let protected = reader.sees("the latency rises, and the service keeps its memory", |now| {
        now.p99 > 3.0 * alone.p99 && now.neighbours.swap > 0.0 && now.service.swap < 4.0 * MIB
    });
    reader.press("m", "echo 0 > workload/memory.low");
    reader.sees("the service loses its memory", |now| now.service.swap > protected.service.swap + 4.0 * MIB);
}

fn thrashing(reader: &Reader) {
    reader.open("3", "Thrashing");
    let free = reader.sees("all of it fits", |now| now.keeps_its_rate() && now.service.swap < 2.0 * MIB);
    reader.press("h", "memory.high");
    reader.sees("it swaps, and gets its rate back", |now| {
        now.keeps_its_rate() && now.service.swap > free.service.swap + MIB
    });
    reader.press("h", "memory.high");
    reader.sees("the rate collapses", |now| now.rate < 0.65);
}

fn iocost(reader: &Reader) {
    reader.open("4", "IO control off and on");
    let off = reader.sees("the service waits", |now| now.p99 > 0.05 && now.neighbours.disk > MIB);
    reader.press("i", "io.cost.model");
    reader.sees("the latency falls, and the backup pays", |now| {
        now.p99 < off.p99 / 2.0 && (1.0..off.neighbours.disk).contains(&now.neighbours.disk)
    });
    reader.press("b", "echo 1 > system/backup/cgroup.freeze");
    reader.sees("the service is alone", |now| now.keeps_its_rate() && now.neighbours.disk == 0.0);
}

fn throttling(reader: &Reader) {
    reader.open("5", "Too much throttling");
    let safe = reader.sees("both do well", |now| now.keeps_its_rate() && now.neighbours.disk > MIB);
    reader.press("-", "io.cost.model");
    reader.sees("the backup slows", |now| {
        now.keeps_its_rate() && now.neighbours.disk < 0.75 * safe.neighbours.disk
    });
    reader.press("-", "io.cost.model");
    reader.sees("the service starves", |now| now.rate < 0.7);
    reader.press("++++", "scale: 300%");
    reader.sees("the latency rises", |now| {
        now.p99 > 2.0 * safe.p99 && now.neighbours.disk > safe.neighbours.disk
    });
}

fn cpu(reader: &Reader) {
    reader.open("6", "CPU weights");
    reader.sees("the service needs over half", |now| now.keeps_its_rate() && now.service.cpu > 50.0);
    reader.press("c", "echo 0 > system/cpu-hog/cgroup.freeze");
    reader.sees("the service keeps its rate", |now| now.keeps_its_rate() && now.neighbours.cpu > 5.0);
    reader.press("u", "echo 100 > system/cpu.weight");
    reader.sees("each gets half", |now| now.rate < 0.85 && (35.0..65.0).contains(&now.neighbours.cpu));
}

fn pressure(reader: &Reader) {
    reader.open("7", "Reading pressure");
    let calm = reader.sees("the service is well", Figures::keeps_its_rate).service.pressure;
    for (key, line, kind, claim) in [
        ("b", "backup", 2, "IO pressure"),
        ("bc", "cpu-hog", 0, "CPU pressure"),
        ("chh", "memory.high", 1, "memory pressure"),
    ] {
        reader.press(key, line);
        reader.sees(claim, |now| now.service.pressure[kind] > (1.5 * calm[kind]).max(calm[kind] + 2.0));
    }
}

fn everything(reader: &Reader) {
    reader.open("8", "Everything at once");
    let on =
        reader.sees("the service keeps its rate", |now| now.keeps_its_rate() && now.neighbours.swap > 0.0);
    reader.press("p", "enable=0");
    reader.sees("the latency soars, and memory goes", |now| {
        now.p99 > 3.0 * on.p99 && now.service.swap > on.service.swap
    });
    reader.open("r", "protection: ON");
    reader.sees("the service is well again", |now| now.keeps_its_rate() && now.service.swap < 4.0 * MIB);
}

fn playground(reader: &Reader) {
    reader.open("9", "Playground");
    // The writer's IO comes in bursts, which the syncer could not match.
    for (key, name, least) in [("s", "syncer", 0.5), ("d", "writer", 7.0)] {
        reader.press(key, &format!("echo 0 > system/{name}/cgroup.freeze"));
        reader
            .0
            .await_screen(|screen| Figures::on(screen).is_some_and(|now| now.neighbours.disk > least * MIB));
        reader.press(key, &format!("echo 1 > system/{name}/cgroup.freeze"));
    }
    reader.press("b", "backup: ON");
    let free = reader.sees("the backup has the disk", |now| now.neighbours.disk > 6.0 * MIB);
    reader.press("x", "system/io.max");
    reader
        .sees("io.max holds it back", |now| (1.0..0.8 * free.neighbours.disk).contains(&now.neighbours.disk));
    reader.press("f", "echo bfq > queue/scheduler");
    reader.sees("BFQ serves both", |now| now.rate > 0.0 && now.neighbours.disk > 0.0);
    // Debian's cloud kernel lacks io.latency.
    reader.0.press("t");
    println!("{}", reader.0.await_all(&["That did not work", "io.latency: off", "BFQ: ON"]));
    reader.press("p", "k shows the rest");
    reader.0.press("k");
    println!("{}", reader.0.await_all(&["io.cost.qos", "echo none > queue/scheduler"]));
}

#[test]
#[ignore = "needs a guest; make test-tour"]
fn each_key_does_what_its_page_says() {
    let (_turn, scratch) = (turn(), Scratch::new());
    let reader = Reader(Terminal::open(&scratch));
    reader.0.enter(r#""$PROGRAM" tour --lab; echo "code $?""#);
    reader.0.await_all(&["1/9"]);
    let chapters: [fn(&Reader); 9] =
        [weights, memory, thrashing, iocost, throttling, cpu, pressure, everything, playground];
    assert_eq!(scratch.json("tour")["chapters"].as_array().unwrap().len(), chapters.len());
    // One run shows every page that is wrong.
    let is_wrong = |chapter: &fn(&Reader)| std::panic::catch_unwind(|| chapter(&reader)).is_err();
    let wrong: Vec<usize> =
        (1..).zip(&chapters).filter(|(_, chapter)| is_wrong(chapter)).map(|(number, _)| number).collect();
    reader.0.press("q");
    reader.0.await_all(&["code 0", "doc guide"]);
    assert!(reader.0.is_given_back() && wrong.is_empty(), "chapters {wrong:?}");
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs a guest; make test-tour"]
fn the_terminal_comes_back_after_ctrl_z_and_a_signal() {
    let (_turn, scratch) = (turn(), Scratch::new());
    let terminal = Terminal::open(&scratch);
    terminal.enter(r#""$PROGRAM" tour --lab cpu"#);
    terminal.await_all(&["6/9"]);
    terminal.resize(40, 10);
    terminal.await_all(&["Enlarge"]);
    terminal.resize(80, 24);
    terminal.press("C-z");
    terminal.await_all(&["Stopped"]);
    assert!(terminal.is_given_back());
    terminal.enter(r#"jobs -p >pid; fg; stty -a | grep -o '.icanon'; echo "over $?""#);
    terminal.await_all(&["6/9", "q quit"]);
    let pid = String::from_utf8(scratch.bytes("pid")).unwrap().trim().parse().unwrap();
    crate::kill_process(crate::Pid::from_raw(pid).unwrap(), crate::Signal::TERM).unwrap();
    terminal.await_all(&["\n icanon", "over 0"]);
    assert!(terminal.is_given_back());
}
