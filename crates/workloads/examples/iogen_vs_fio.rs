//! Compares the IO generator with fio's engines in 4 KiB random IOs per CPU-second.
//!
//! Usage: `iogen_vs_fio DIR [JOBS DEPTH ROUNDS]`. It takes about 90 s and needs fio and 1 GiB in DIR.
//!
//! Each contender is a child process on the same file, and none reports its own figures. Once it is
//! under way, the kernel's counts of its IO and of the CPU time of all its threads, io_uring's
//! workers included, are read at both ends of a window. Start-up and exit are thus left out for all.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use isobench_model::dist::Direction;
use isobench_model::io_job::{IoJob, Pattern};
use isobench_model::units::{Bytes, Seconds};
use isobench_workloads::iogen::{self, Engine};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: iogen_vs_fio DIR [JOBS DEPTH ROUNDS]";
const CHILD_FLAG: &str = "--child";
const FILE_SIZE: Bytes = Bytes::gib(1);
const BLOCK: Bytes = Bytes::kib(4);
/// A child that has moved this much is past loading its program.
const UNDER_WAY: Bytes = Bytes::mib(1);
const SETTLE: Duration = Duration::from_millis(200);
const WINDOW: Duration = Duration::from_secs(1);
/// Children are killed after their window. This ends one that is orphaned.
const CHILD_LIFETIME: Seconds = Seconds(20.0);

#[derive(Clone, Copy)]
struct Shape {
    jobs: u32,
    depth: u32,
}

struct Contender {
    name: &'static str,
    /// `None` for our own generator.
    fio_options: Option<String>,
}

#[derive(Clone, Copy)]
struct Rates {
    per_second: f64,
    per_cpu_second: f64,
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match dispatch(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("iogen_vs_fio: {error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(arguments: &[&str]) -> Result<()> {
    let (dir, shape, rounds) = match *arguments {
        [CHILD_FLAG, dir, job] => {
            iogen::run(Path::new(dir), &serde_json::from_str(job)?, BLOCK, Engine::Auto)?;
            return Ok(());
        }
        // The shape that iocost-params uses.
        [dir] if !dir.starts_with('-') => (dir, Shape { jobs: 8, depth: 256 }, 5),
        [dir, jobs, depth, rounds] => {
            (dir, Shape { jobs: jobs.parse()?, depth: depth.parse()? }, rounds.parse::<usize>()?.max(1))
        }
        _ => return Err(USAGE.into()),
    };
    let scratch = tempfile::Builder::new().prefix("iogen_vs_fio").tempdir_in(dir)?;
    compare(scratch.path(), shape, rounds)
}

fn contenders(shape: Shape) -> Vec<Contender> {
    let fio = |name, options: &str| Contender { name, fio_options: Some(options.to_owned()) };
    let registered = "--ioengine=io_uring --fixedbufs --registerfiles";
    // The batching that our generator uses.
    let batched = format!(
        "{registered} --iodepth_batch_submit={0} --iodepth_batch_complete_max={0} --iodepth_batch_complete_min={1}",
        shape.depth,
        (shape.depth / 8).max(1)
    );
    vec![
        Contender { name: "isobench", fio_options: None },
        fio("fio io_uring", "--ioengine=io_uring"),
        fio("fio io_uring, registered", registered),
        fio("fio io_uring, reg., batched", &batched),
        fio("fio libaio", "--ioengine=libaio"),
        fio("fio psync (depth 1)", "--ioengine=psync"),
    ]
}

fn compare(dir: &Path, shape: Shape, rounds: usize) -> Result<()> {
    let first = IoJob { duration: Seconds(0.1), ..job(Direction::Read, shape) };
    let engine = iogen::run(dir, &first, BLOCK, Engine::Auto)?.engine;
    println!(
        "{} jobs at depth {}, medians of {rounds} rounds; isobench uses {engine}",
        shape.jobs, shape.depth
    );

    let contenders = contenders(shape);
    for direction in [Direction::Read, Direction::Write] {
        let mut samples = vec![Vec::new(); contenders.len()];
        for round in 0..rounds {
            // Each round starts with another contender, so that drift favours none.
            for index in (0..contenders.len()).map(|turn| (turn + round) % contenders.len()) {
                let contender = &contenders[index];
                let rates = measure(command(contender, dir, direction, shape)?, direction);
                samples[index].push(rates.map_err(|error| format!("{}: {error}", contender.name))?);
            }
        }
        print_table(direction, &contenders, &samples);
    }
    Ok(())
}

fn job(direction: Direction, Shape { jobs, depth }: Shape) -> IoJob {
    IoJob {
        direction,
        pattern: Pattern::Random,
        file_size: FILE_SIZE,
        block: BLOCK,
        jobs,
        depth,
        ramp: Seconds(0.0),
        duration: CHILD_LIFETIME,
        tail: Seconds(0.0),
        skip: Bytes(0),
        iops_cap: None,
    }
}

fn command(contender: &Contender, dir: &Path, direction: Direction, shape: Shape) -> Result<Command> {
    let Some(options) = &contender.fio_options else {
        let mut ours = Command::new(std::env::current_exe()?);
        ours.arg(CHILD_FLAG).arg(dir).arg(serde_json::to_string(&job(direction, shape))?);
        return Ok(ours);
    };
    let common = format!(
        "--name=compare --thread --filename={} --allow_file_create=0 --size={} --rw={} --bs={} --direct=1 \
         --numjobs={} --iodepth={} --norandommap --randrepeat=0 --invalidate=0 --disk_util=0 --eta=never \
         --time_based --runtime={}",
        iogen::FILE_NAME,
        FILE_SIZE.0,
        if direction == Direction::Read { "randread" } else { "randwrite" },
        BLOCK.0,
        shape.jobs,
        shape.depth,
        CHILD_LIFETIME.0,
    );
    let mut fio = Command::new("fio");
    fio.current_dir(dir).args(common.split_whitespace()).args(options.split_whitespace());
    Ok(fio)
}

fn measure(mut command: Command, direction: Direction) -> Result<Rates> {
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let rates = watch(&mut child, direction);
    child.kill()?;
    child.wait()?;
    rates
}

fn watch(child: &mut Child, direction: Direction) -> Result<Rates> {
    while bytes_moved(child, direction)? < UNDER_WAY {
        sleep(Duration::from_millis(10));
    }
    sleep(SETTLE);
    let (start, bytes, cpu) = (Instant::now(), bytes_moved(child, direction)?, cpu_time(child)?);
    sleep(WINDOW);
    let ios = (bytes_moved(child, direction)? - bytes).as_f64() / BLOCK.as_f64();
    let cpu = cpu_time(child)? - cpu;
    Ok(Rates { per_second: ios / start.elapsed().as_secs_f64(), per_cpu_second: ios / cpu.as_secs_f64() })
}

fn bytes_moved(child: &mut Child, direction: Direction) -> Result<Bytes> {
    if let Some(status) = child.try_wait()? {
        return Err(format!("it ended before it was measured ({status}); is the directory on a disk?").into());
    }
    let path = PathBuf::from(format!("/proc/{}/io", child.id()));
    let text =
        std::fs::read_to_string(&path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    let key = if direction == Direction::Read { "read_bytes: " } else { "write_bytes: " };
    let count =
        text.lines().find_map(|line| line.strip_prefix(key)).ok_or("the kernel does not account IO")?;
    Ok(Bytes(count.parse()?))
}

fn cpu_time(child: &Child) -> Result<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both calls write only to the local that they are given.
    let read = unsafe {
        libc::clock_getcpuclockid(child.id() as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    if read {
        Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    } else {
        Err("its CPU clock is gone".into())
    }
}

fn print_table(direction: Direction, contenders: &[Contender], samples: &[Vec<Rates>]) {
    println!(
        "\n{:<28} {:>9} {:>12} {:>9} {:>9}",
        format!("{direction:?}s"),
        "IOPS",
        "IOs/CPU-s",
        "min",
        "max"
    );
    let mut medians = Vec::new();
    for (contender, rates) in contenders.iter().zip(samples) {
        let [_, iops, _] = spread(rates.iter().map(|rates| rates.per_second));
        let [min, median, max] = spread(rates.iter().map(|rates| rates.per_cpu_second));
        println!("{:<28} {iops:>9.0} {median:>12.0} {min:>9.0} {max:>9.0}", contender.name);
        medians.push((contender.name, median));
    }
    if let Some(((_, ours), others)) = medians.split_first()
        && let Some((name, best)) = others.iter().max_by(|a, b| a.1.total_cmp(&b.1))
    {
        println!("ratio to the best ({name}): {:.2}", ours / best);
    }
}

/// The least, the median and the greatest of at least one value.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    [sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last]]
}
