//! A UEFI machine with the stick in a USB port, an NVMe disk, a SATA disk and a serial console.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::common::Scratch;

pub const AFTERWARDS: &str = "Press Enter for the list of disks";
const FIRMWARE: &str = "/usr/share/OVMF/OVMF_CODE_4M.fd";
/// The longest that the console may stay silent.
const PATIENCE: Duration = Duration::from_secs(300);
/// The lab's default disk.
const THROTTLE: &str = "throttling.iops-total=600,throttling.bps-total=10485760";

pub struct Machine {
    qemu: Child,
    output: Receiver<String>,
    unread: String,
}

impl Machine {
    /// From the files `stick`, `nvme` and `sata`.
    pub fn boot(scratch: &Scratch, cpus: u32) -> Self {
        let drive = |name| format!("-drive if=none,id={name},format=raw,file={name},cache=unsafe");
        let args = format!(
            "-nodefaults -no-user-config -no-reboot -display none -nic none -m 512 -smp {cpus} -serial stdio \
             -machine q35 -accel tcg,thread=multi -cpu max,erms=off,fsrm=off,la57=off,cx16=off \
             -drive if=pflash,format=raw,readonly=on,file={FIRMWARE} \
             {} -device qemu-xhci -device usb-storage,drive=stick,removable=on,bootindex=0 \
             {},discard=unmap,{THROTTLE} -device nvme,drive=nvme,serial=one \
             {},discard=unmap,{THROTTLE} -device ide-hd,drive=sata,rotation_rate=1",
            drive("stick"),
            drive("nvme"),
            drive("sata"),
        );
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(args.split(' ')).current_dir(scratch.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut qemu = qemu.spawn().unwrap();
        let ((sender, output), mut console) = (mpsc::channel(), qemu.stdout.take().unwrap());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = console.read(&mut chunk) {
                let _ = sender.send(String::from_utf8_lossy(&chunk[..length]).replace('\r', ""));
            }
        });
        Self { qemu, output, unread: String::new() }
    }

    /// What was shown since the last call, up to and with `cue`.
    pub fn read_until(&mut self, cue: &str) -> String {
        loop {
            if let Some(start) = self.unread.find(cue) {
                let shown: String = self.unread.drain(..start + cue.len()).collect();
                // The firmware's escape sequences would clear the reader's screen.
                println!("{}", shown.rsplit('\x1b').next().unwrap());
                return shown;
            }
            assert!(!self.unread.contains(AFTERWARDS), "no {cue:?} in:\n{}", self.unread.replace('\x1b', ""));
            let more = self.output.recv_timeout(PATIENCE);
            self.unread +=
                &more.unwrap_or_else(|_| panic!("no {cue:?} in:\n{}", self.unread.replace('\x1b', "")));
        }
    }

    pub fn enter(&mut self, line: &str) {
        writeln!(self.qemu.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Types the number of the menu's line that has `words`, and returns the menu.
    pub fn choose(&mut self, words: &str) -> String {
        let menu = self.read_until("Type a number");
        let line = menu.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("{menu}"));
        self.enter(line.split(')').next().unwrap().trim());
        menu
    }

    pub fn press_ctrl_c(&mut self) {
        self.qemu.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    }

    pub fn switch_off(mut self) {
        self.enter("off");
        self.read_until("Power down");
    }
}

/// Cuts the power.
impl Drop for Machine {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}
