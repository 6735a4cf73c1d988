//! `image`: writes the bootable stick to a file.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use isobench_lab::{Image, ImageConfig, LabError, build_image};
use isobench_model::units::{Bytes, Seconds};
use isobench_report::printable;
use isobench_store as store;
use serde_json::json;

use crate::cli::{Cli, MemProfile, UsageError, budget};
use crate::output;
use crate::stick::{self, options};

#[derive(Debug, Args)]
pub struct ImageArgs {
    /// The file to write, which is then copied to a USB stick
    #[arg(short, long, value_name = "FILE", default_value = "isobench.img")]
    output: PathBuf,

    /// A series such as 6.1, a vmlinuz, a .deb or an unpacked package [default: this machine's, or its distribution's]
    #[arg(long, value_name = "KERNEL")]
    kernel: Option<String>,

    /// Boot to the first serial port unless the screen is chosen
    #[arg(long)]
    serial: bool,

    /// The time for each run, as for tune
    #[arg(long, value_name = "TIME", value_parser = budget::parse)]
    budget: Option<Seconds>,
}

pub fn image(cli: &Cli, args: &ImageArgs) -> Result<()> {
    let (path, shown) = (&args.output, printable(&args.output.to_string_lossy()));
    if cli.lab || cli.lab_kernel.is_some() || cli.result.is_some() {
        bail!(UsageError("image takes neither the lab's flags nor -r; see --kernel and -o".to_owned()));
    }
    ensure!(
        !path.exists() || path.is_file(),
        "{shown} is not a regular file; write the image to a file, then copy that to the stick with dd"
    );
    ensure!(
        cli.force || !path.exists(),
        "{shown} exists, and may hold results; name another file, or add --force"
    );
    store::check_writable(path)?;
    let config = ImageConfig {
        kernel: args.kernel.clone(),
        serial_console: args.serial,
        subcommand: stick::SUBCOMMAND.to_owned(),
        files: vec![(options::FILE, options::text(&tune_options(cli, args)))],
    };
    let Image { mut file, kernel_release } = build_image(&config, &mut output::notice).map_err(reworded)?;
    store::replace(path, |out| io::copy(&mut file, out).map(drop))?;
    output::print(&describe(cli, path, Bytes(file.metadata()?.len()), &kernel_release))
}

fn tune_options(cli: &Cli, args: &ImageArgs) -> Vec<String> {
    let memory = cli.inherited.mem_profile.map(|profile| match profile {
        MemProfile::Gib(gib) => format!("--mem-profile {gib}"),
        MemProfile::Off => "--mem-profile off".to_owned(),
    });
    let budget = args.budget.map(|Seconds(time)| match time % 60.0 {
        0.0 => format!("--budget {}m", time / 60.0),
        _ => format!("--budget {time}s"),
    });
    [cli.quick.then(|| "--quick".to_owned()), budget, memory].into_iter().flatten().collect()
}

/// The lab's own words would send the user to `--lab-kernel`.
fn reworded(error: LabError) -> anyhow::Error {
    match error {
        LabError::NoKernel(reason) => anyhow!(
            "no kernel for the image: {reason}; --kernel takes a vmlinuz, a .deb, an unpacked package or a series"
        ),
        LabError::MissingModule { module, dir } => {
            anyhow!(
                "the kernel modules in {} lack {module}: choose another kernel with --kernel",
                dir.display()
            )
        }
        other => other.into(),
    }
}

fn describe(cli: &Cli, path: &Path, size: Bytes, kernel: &str) -> String {
    let name = path.to_string_lossy();
    if cli.json {
        return format!("{:#}", json!({"image": name, "size": size, "kernel": kernel}));
    }
    format!(
        "Wrote {} ({size}, Linux {kernel}). Copy it over a whole USB stick, which loses what it holds:\n\n  \
         sudo dd if=IMAGE of=/dev/STICK bs=4M conv=fsync\n\n\
         Boot the stick by UEFI, with Secure Boot off. Results go to its results folder.",
        printable(&name)
    )
}
