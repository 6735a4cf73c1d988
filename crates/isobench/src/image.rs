//! `image`: writes the bootable stick to a file.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use isobench_host::{MemProfile, ProfileChoice};
use isobench_lab::{Image, ImageConfig, LabError, build_image};
use isobench_live_usb::options;
use isobench_model::parse;
use isobench_model::units::{Bytes, Seconds};
use isobench_report::printable;
use isobench_store as store;
use serde::Serialize;

use crate::output::Format;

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
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    budget: Option<Seconds>,
}

pub fn image(args: &ImageArgs, profile: &ProfileChoice, force: bool, format: Format) -> Result<()> {
    let (path, shown) = (&args.output, printable(&args.output.to_string_lossy()));

    ensure!(
        !path.exists() || path.is_file(),
        "{shown} is not a regular file; write the image to a file, then copy that to the stick with dd"
    );
    ensure!(
        force || !path.exists(),
        "{shown} exists, and may hold results; name another file, or add --force"
    );
    store::check_writable(path)?;
    let config = ImageConfig {
        kernel: args.kernel.clone(),
        serial_console: args.serial,
        subcommand: isobench_live_usb::SUBCOMMAND.to_owned(),
        files: vec![(options::FILE, options::text(&tune_options(profile, args)))],
    };
    let Image { mut file, kernel_release } =
        build_image(&config, &mut isobench_tui::notice).map_err(reworded)?;
    store::replace(path, |out| io::copy(&mut file, out).map(drop))?;
    let built = Built {
        image: &path.to_string_lossy(),
        size: Bytes(file.metadata()?.len()),
        kernel: &kernel_release,
    };
    format.print(&built, &describe(&built))
}

fn tune_options(profile: &ProfileChoice, args: &ImageArgs) -> Vec<String> {
    let memory = profile.memory.map(|profile| match profile {
        MemProfile::Gib(gib) => format!("--mem-profile {gib}"),
        MemProfile::Off => "--mem-profile off".to_owned(),
    });
    let budget = args.budget.map(|Seconds(time)| match time % 60.0 {
        0.0 => format!("--budget {}m", time / 60.0),
        _ => format!("--budget {time}s"),
    });
    [profile.quick.then(|| "--quick".to_owned()), budget, memory].into_iter().flatten().collect()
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

fn describe(Built { image, size, kernel }: &Built<'_>) -> String {
    format!(
        "Wrote {} ({size}, Linux {kernel}). Copy it over a whole USB stick, which loses what it holds:\n\n  \
         sudo dd if=IMAGE of=/dev/STICK bs=4M conv=fsync\n\n\
         Boot the stick by UEFI, with Secure Boot off. Results go to its results folder.",
        printable(image)
    )
}

#[derive(Serialize)]
struct Built<'a> {
    image: &'a str,
    size: Bytes,
    kernel: &'a str,
}
