//! QEMU's command line, and a QEMU process that cannot outlive its owner.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use isobench_model::units::Bytes;

use crate::console::Console;
use crate::init::plan::init_environment;
use crate::kernel::Kernel;
use crate::tool::{Tool, inherited_path};
use crate::{Accel, GuestConfig, LabError, flash};

const KERNEL_OPTIONS: &[&str] = &[
    // Errors and OOM kills reach the console, and a panic ends QEMU.
    "console=ttyS0 loglevel=4 panic=-1",
    // Unlike tmpfs, ramfs cannot be swapped out, so our code never waits for the disk.
    "rootfstype=ramfs",
    // Emulated CPU time and guest memory are both scarce.
    "mitigations=off nokaslr init_on_alloc=0 kfence.sample_interval=0 audit=0 nowatchdog",
    "cryptomgr.notests pci=lastbus=0 random.trust_cpu=on",
    // Otherwise the kernel falls back on a timer device, which is slow to read.
    "tsc=reliable no_timer_check",
    // Set here, THP also spares the free memory that the kernel would reserve for it.
    "psi=1 transparent_hugepage=never",
];

/// TCG copies byte by byte when offered fast string instructions, and five-level paging
/// lengthens each of its page walks.
const EMULATED_CPU: &str = "max,erms=off,fsrm=off,la57=off";
/// This hides cmpxchg16b from the kernel, whose allocator uses it. Before QEMU 8, TCG can leave garbage in the flags
/// after it, and the next interrupt is then fatal. The CPU keeps it, since some C libraries demand it.
const EMULATED_KERNEL_OPTIONS: &str = "clearcpuid=141";

pub fn find() -> Result<Tool, LabError> {
    let remedy = "install QEMU (qemu-system-x86 on Debian, Ubuntu, Fedora and Arch)";
    Tool::find("qemu-system-x86_64", remedy)
}

/// QEMU's arguments, and the files that they name by descriptor.
pub struct Machine {
    args: Vec<String>,
    files: Vec<OwnedFd>,
}

impl Machine {
    /// A machine with only CPUs, memory and a kernel.
    pub fn new(kernel: &Kernel, accel: Accel, memory: Bytes, cpus: u32) -> Result<Self, LabError> {
        let image = File::open(&kernel.image).map_err(LabError::file("read", &kernel.image))?;
        let (accel, cpu, options) = if accel == Accel::Kvm {
            ("kvm", "host", "")
        } else {
            ("tcg,thread=multi", EMULATED_CPU, EMULATED_KERNEL_OPTIONS)
        };
        let kernel_line = format!("{} {options} {}", KERNEL_OPTIONS.join(" "), init_environment());
        let mut machine = Self { args: Vec::new(), files: Vec::new() };
        machine
            .args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"])
            .args(["-machine", "q35,sata=off,smbus=off,usb=off,vmport=off", "-accel", accel, "-cpu", cpu])
            .args(["-smp", &cpus.to_string(), "-m", &format!("{}M", memory.0 >> 20)])
            .args(["-kernel", &inherited_path(&image), "-append", &kernel_line])
            .inherit(image);
        Ok(machine)
    }

    pub fn initramfs(&mut self, archive: File) {
        self.args(["-initrd", &inherited_path(&archive)]).inherit(archive);
    }

    pub fn disk(&mut self, image: File, config: &GuestConfig) -> Result<(), LabError> {
        let backend = match config.disk.preset {
            Some(preset) => {
                let socket =
                    flash::serve_preset(image, preset).map_err(LabError::system("serve the lab's disk"))?;
                let backend =
                    format!("file.driver=nbd,file.server.type=fd,file.server.str={}", socket.as_raw_fd());
                self.inherit(socket);
                backend
            }
            None => {
                let backend = format!(
                    "file={},file.locking=off,discard=unmap,throttling.iops-total={},throttling.bps-total={}",
                    inherited_path(&image),
                    config.disk.iops,
                    config.disk.bps.0,
                );
                self.inherit(image);
                backend
            }
        };
        let drive = format!("if=none,id=disk,format=raw,cache=unsafe,{backend}");
        // QEMU would count merged requests as one, and so let the guest exceed the IOPS cap.
        let device = format!(
            "virtio-blk-pci,drive=disk,request-merging=off,logical_block_size={0},physical_block_size={0}",
            config.logical_block.0,
        );
        self.args(["-drive", &drive, "-device", &device]);
        Ok(())
    }

    pub fn channel(&mut self, socket: UnixStream) {
        self.socket("channel", socket)
            .args(["-device", "virtio-serial-pci,max_ports=2"])
            .args(["-device", "virtserialport,chardev=channel"]);
    }

    pub fn start(self, qemu: &Tool) -> Result<Qemu, LabError> {
        self.spawn(qemu).map_err(LabError::file("run", &qemu.path))
    }

    fn spawn(mut self, qemu: &Tool) -> io::Result<Qemu> {
        let (output, far_end) = UnixStream::pair()?;
        let stderr = OwnedFd::from(far_end.try_clone()?);
        self.socket("console", far_end).args(["-serial", "chardev:console"]);
        let mut command = qemu.command(&self.files.iter().map(AsRawFd::as_raw_fd).collect::<Vec<_>>());
        command.args(&self.args).stdout(Stdio::null()).stderr(stderr);

        // QEMU is killed when the thread that spawned it ends. The caller's thread may end
        // early, but the one that reads the console lasts just as long as QEMU does.
        let console = Console::default();
        let recorder = console.clone();
        let (sender, spawned) = mpsc::channel();
        let keeper = thread::Builder::new().name("lab-console".into()).spawn(move || {
            let child = command.spawn();
            drop((command, self));
            if sender.send(child).is_ok() {
                recorder.record(output);
            }
        })?;
        Ok(Qemu { child: spawned.recv().map_err(io::Error::other)??, keeper, console })
    }

    fn socket(&mut self, id: &str, socket: UnixStream) -> &mut Self {
        self.args(["-chardev", &format!("socket,id={id},fd={}", socket.as_raw_fd())]).inherit(socket)
    }

    fn args<const N: usize>(&mut self, args: [&str; N]) -> &mut Self {
        self.args.extend(args.map(String::from));
        self
    }

    fn inherit(&mut self, file: impl Into<OwnedFd>) -> &mut Self {
        self.files.push(file.into());
        self
    }
}

/// A QEMU process, which is killed and reaped on drop.
pub struct Qemu {
    child: Child,
    keeper: JoinHandle<()>,
    pub console: Console,
}

impl Qemu {
    /// Waits for QEMU to exit and for its last output to be recorded.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        while !self.keeper.is_finished() {
            if start.elapsed() > patience {
                return None;
            }
            thread::sleep(Duration::from_millis(10));
        }
        self.child.wait().ok()
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
