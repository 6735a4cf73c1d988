//! A Debian guest with systemd, udev, NVMe disks and no swap, where isobench runs as on a host.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use isobench_model::lab_disk::LabDisk;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::image::{Kernel, System, succeed};

const BOOT_DEADLINE: Duration = Duration::from_secs(300);
const SCRIPT_DEADLINE: Duration = Duration::from_secs(1800);
const KERNEL_LINE: &str = "root=PARTUUID=150be9c4-01 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off nokaslr \
                           init_on_alloc=0 kfence.sample_interval=0 audit=0 nowatchdog cryptomgr.notests \
                           tsc=reliable no_timer_check";
/// The lab's default disk.
pub const THROTTLE: &str = ",throttling.iops-total=600,throttling.bps-total=10485760";
const HALF_THROTTLE: &str = ",throttling.iops-total=300,throttling.bps-total=5242880";

#[derive(Clone, Copy, PartialEq)]
pub enum Disks {
    /// The root alone, on ext4.
    Root,
    SlowRoot,
    /// Also a slow blank disk of the same model, as `/dev/disk/by-id/*blank`.
    RootAndBlank,
    /// The blank disk at half that speed, so that one emulated CPU can keep it busy.
    RootAndSlowerBlank,
    /// The blank disk with no limits.
    RootAndFastBlank,
    /// The blank disk as the lab would have it.
    RootAndLab(LabDisk),
    /// Also a blank SATA disk, whose names are longer than sysfs shows.
    RootAndSata,
}

/// How a guest differs from the usual one.
#[derive(Clone, Default)]
pub struct Machine {
    pub system: System,
    pub kernel: Kernel,
    pub kernel_line: &'static str,
    /// QEMU's, which have the last word. The file `blank` is there for a disk.
    pub options: String,
    /// A port on loopback, and the guest's that it leads to, by a network card that leads nowhere else.
    pub forward: Option<(u16, u16)>,
}

pub struct Guest {
    pub machine: Machine,
    folder: tempfile::TempDir,
    /// A change counts from the next boot.
    pub disks: Disks,
    cpus: u32,
    /// Whether the blank disk comes first, and so, as a rule, takes the other's name.
    pub swapped: bool,
    running: Option<(Child, Receiver<String>)>,
}

impl Guest {
    /// Each of `files` is put in the guest's `/root`.
    pub fn boot(disks: Disks, cpus: u32, files: &[PathBuf]) -> Self {
        Self::boot_as(Machine::default(), disks, cpus, files)
    }

    pub fn boot_as(machine: Machine, disks: Disks, cpus: u32, files: &[PathBuf]) -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let root = folder.path().join("root");
        succeed(Command::new("cp").arg("--sparse=always").args([machine.system.root_disk(), &root]));
        File::create(folder.path().join("blank")).unwrap().set_len(6 << 30).unwrap();
        let program = (PathBuf::from(env!("CARGO_BIN_EXE_isobench")), "/usr/local/bin");
        for (file, dir) in files.iter().map(|file| (file.clone(), "/root")).chain([program]) {
            let request =
                format!("write \"{}\" {dir}/{}", file.display(), file.file_name().unwrap().display());
            succeed(
                Command::new("debugfs")
                    .args(["-w", "-R", &request, "root?offset=1048576"])
                    .current_dir(&folder),
            );
        }
        let mut guest = Self { folder, disks, cpus, swapped: false, machine, running: None };
        guest.power_on();
        guest
    }

    pub fn power_on(&mut self) {
        // QEMU's race with the kernel's code patching, as in the lab, now and then ends a boot.
        for _ in 0..3 {
            self.start_qemu();
            if self.answer(BOOT_DEADLINE).is_some() {
                return;
            }
            assert!(self.console().contains("int3: "), "the guest did not boot:\n{}", self.console());
            self.cut_power();
        }
        panic!("the guest keeps crashing:\n{}", self.console());
    }

    fn start_qemu(&mut self) {
        let file = |name: &str, limits: &str| format!("file={name},discard=unmap{limits}");
        let mut socket = None;
        let blank = match self.disks {
            Disks::RootAndBlank => Some(file("blank", THROTTLE)),
            Disks::RootAndSlowerBlank => Some(file("blank", HALF_THROTTLE)),
            Disks::RootAndFastBlank => Some(file("blank", "")),
            Disks::RootAndLab(LabDisk { iops, bps, preset: None }) => {
                Some(file("blank", &format!(",throttling.iops-total={iops},throttling.bps-total={}", bps.0)))
            }
            Disks::RootAndLab(LabDisk { preset: Some(preset), .. }) => {
                let image =
                    File::options().read(true).write(true).open(self.folder.path().join("blank")).unwrap();
                let socket = socket.insert(isobench_lab::serve_preset(image, preset).unwrap());
                fcntl_setfd(&*socket, FdFlags::empty()).unwrap();
                Some(format!("file.driver=nbd,file.server.type=fd,file.server.str={}", socket.as_raw_fd()))
            }
            Disks::Root | Disks::SlowRoot | Disks::RootAndSata => None,
        };
        let mut disks =
            vec![("root", file("root", if self.disks == Disks::SlowRoot { THROTTLE } else { "" }))];
        disks.extend(blank.map(|backend| ("blank", backend)));
        if self.swapped {
            disks.reverse();
        }
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args("-nodefaults -no-user-config -no-reboot -display none -nic none -m 384".split(' '))
            .args(["-smp", &self.cpus.to_string()])
            .args("-machine q35,sata=off,smbus=off -accel tcg,thread=multi".split(' '))
            .args(["-cpu", "max,erms=off,fsrm=off,la57=off,cx16=off"])
            .args("-serial file:console -chardev stdio,id=agent -device virtio-serial-pci".split(' '))
            .args(["-monitor", "unix:monitor,server,nowait"])
            .args(["-device", "virtserialport,chardev=agent,name=agent", "-append"])
            .args([&format!("{KERNEL_LINE} {}", self.machine.kernel_line), "-kernel"])
            .arg(self.machine.kernel.files().0);
        if self.disks == Disks::RootAndSata {
            qemu.args(["-drive", &format!("if=none,id=blank,format=raw,file=blank,cache=unsafe{THROTTLE}")]);
            qemu.args(["-device", "ahci,id=ahci", "-device"])
                .arg("ide-hd,bus=ahci.0,drive=blank,serial=blank,ver=RVT04B6Q,model=Acme SSD 860 EVO 250GB");
        }
        if let Some((port, inner)) = self.machine.forward {
            qemu.args(["-netdev", &format!("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:{inner}")]);
            qemu.args(["-device", "virtio-net-pci,netdev=net,romfile="]);
        }
        for (name, backend) in disks {
            qemu.args(["-drive", &format!("if=none,id={name},format=raw,cache=unsafe,{backend}")]);
            qemu.args(["-device", &format!("nvme,drive={name},serial={name}")]);
        }
        qemu.args(self.machine.options.split_whitespace());
        let mut child =
            qemu.current_dir(&self.folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let ((sender, lines), output) = (mpsc::channel(), BufReader::new(child.stdout.take().unwrap()));
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        self.running = Some((child, lines));
    }

    /// All that the guest had not written is lost.
    pub fn cut_power(&mut self) {
        if let Some((mut qemu, _)) = self.running.take() {
            let _ = qemu.kill();
            let _ = qemu.wait();
        }
    }

    /// Changes the blank disk's caps until the next boot.
    pub fn set_caps(&self, LabDisk { iops, bps, .. }: LabDisk) {
        // The folder's own path may be too long for a socket's address.
        let folder = File::open(self.folder.path()).unwrap();
        let mut monitor =
            UnixStream::connect(format!("/proc/self/fd/{}/monitor", folder.as_raw_fd())).unwrap();
        writeln!(monitor, "block_set_io_throttle blank {} 0 0 {iops} 0 0\ninfo block blank", bps.0).unwrap();
        monitor.set_read_timeout(Some(BOOT_DEADLINE)).unwrap();
        assert!(
            BufReader::new(monitor).lines().any(|line| line.unwrap().contains(&format!(" iops={iops} ")))
        );
    }

    pub fn reboot(&mut self) {
        self.sh("sync");
        self.cut_power();
        self.power_on();
    }

    fn console(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("console")).unwrap_or_default())
            .into_owned()
    }

    fn answer(&self, deadline: Duration) -> Option<(i32, String)> {
        let mut output = String::new();
        loop {
            let line = self.running.as_ref()?.1.recv_timeout(deadline).ok()?;
            match line.strip_prefix("EXIT ") {
                Some(code) => return Some((code.parse().ok()?, output.trim().to_owned())),
                None => output += &(line + "\n"),
            }
        }
    }

    /// The exit code and output of a bash script, run as root in `/root`.
    pub fn run(&mut self, script: &str) -> (i32, String) {
        writeln!(self.running.as_mut().unwrap().0.stdin.as_mut().unwrap(), "{script}\nEND").unwrap();
        self.answer(SCRIPT_DEADLINE).unwrap_or_else(|| panic!("no answer to {script}\n{}", self.console()))
    }

    pub fn sh(&mut self, script: &str) -> String {
        let (code, output) = self.run(&format!("set -e\n{script}"));
        assert_eq!(code, 0, "{script}\n{output}");
        output
    }

    pub fn fail(&mut self, script: &str, code: i32, words: &str) {
        let outcome = self.run(script);
        assert!(outcome.0 == code && outcome.1.contains(words), "{script}: {outcome:?}");
    }

    pub fn snapshot(&mut self) -> String {
        self.run(include_str!("snapshot.sh")).1
    }

    /// The processes of units whose names end so are left out, since they come and go.
    pub fn snapshot_without(&mut self, unit: &str) -> Vec<String> {
        let is_process = |line: &str| line.contains(" 0::/") && line.contains(unit);
        self.snapshot().lines().filter(|line| !is_process(line)).map(str::to_owned).collect()
    }

    pub fn assert_unchanged(&mut self, before: &str, after_what: &str) {
        let after = self.snapshot();
        let only_in = |one: &str, other: &str| -> Vec<String> {
            one.lines().filter(|line| other.lines().all(|kept| kept != *line)).map(str::to_owned).collect()
        };
        assert!(before.contains("agent.service") && before.contains("swappiness"), "{before}");
        assert!(
            after == before,
            "after {after_what}: gone {:#?}, new {:#?}",
            only_in(before, &after),
            only_in(&after, before)
        );
    }

    /// Starts isobench in the background, with its log in `/run/output`.
    pub fn start(&mut self, args: &str) {
        self.sh(&format!(
            "rm -f /run/{{pid,code,output}}
            (isobench -v {args} >/run/output 2>&1 & echo $! >/run/pid; set +e; wait $!; echo $? >/run/code) &>/dev/null &
            until [[ -s /run/pid && -e /run/output ]]; do sleep 0.1; done"
        ));
    }

    pub fn await_log(&mut self, pattern: &str) {
        let found = format!("grep -qE '{pattern}' /run/output");
        self.sh(&format!(
            "until {found} || [[ -s /run/code ]]; do sleep 1; done; {found} || {{ cat /run/output; false; }}"
        ));
    }

    /// The exit code and log of what was started.
    pub fn await_end(&mut self) -> (i32, String) {
        self.run("until [[ -s /run/code ]]; do sleep 1; done; cat /run/output; exit $(</run/code)")
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        // A long test may fail once in many runs, and the guest's own account goes with it.
        if std::thread::panicking() {
            if let Some(input) = self.running.as_mut().and_then(|running| running.0.stdin.as_mut()) {
                let _ = writeln!(input, "journalctl -b -n 60 -o short-monotonic\nEND");
            }
            let journal = self.answer(Duration::from_secs(30));
            let journal = journal.map_or("the guest does not answer".to_owned(), |(_, text)| text);
            eprintln!("console:\n{}\njournal:\n{journal}", self.console());
        }
        self.cut_power();
    }
}
