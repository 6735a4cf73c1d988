//! The disks, and what may be done with each.

use std::fmt::Write;

use isobench_linux::volume::{Content, Filesystem, Volume};
use isobench_model::units::Bytes;
use isobench_telemetry::block::Disk;

use crate::run::{MOUNT_POINT, TestVolume};
use crate::unfinished::{Place, Unfinished};

/// What a new btrfs and its metadata take of a disk.
const BTRFS_OVERHEAD: Bytes = Bytes::mib(512);

/// A disk that is not the stick.
pub struct Candidate {
    pub disk: Disk,
    pub volumes: Vec<Volume>,
    pub space_needed: Bytes,
}

pub enum Choice<'a> {
    Resume(TestVolume, Unfinished),
    UseFreeSpace(TestVolume),
    Erase(&'a Candidate),
}

#[derive(Default)]
pub struct Menu<'a> {
    pub text: String,
    /// The choices are numbered from 1 in the text.
    pub choices: Vec<Choice<'a>>,
}

impl<'a> Menu<'a> {
    pub fn of(candidates: &'a [Candidate], unfinished: &[Unfinished]) -> Self {
        let mut volumes = candidates.iter().flat_map(|candidate| &candidate.volumes);
        let is_hibernated = volumes.any(|volume| volume.content == Content::Hibernation);
        let mut menu = Self::default();
        for candidate @ Candidate { disk, volumes, space_needed } in candidates {
            let firmware = if disk.firmware.is_empty() { "" } else { ", firmware " };
            let _ = writeln!(menu.text, "\n{disk}{firmware}{}", disk.firmware);
            for volume in volumes {
                let _ = writeln!(menu.text, "  {}", describe(volume));
                let Content::Filesystem(filesystem) = &volume.content else { continue };
                let site =
                    TestVolume { disk: disk.clone(), volume: volume.clone(), filesystem: filesystem.clone() };
                match hazard(filesystem, is_hibernated) {
                    Some(reason) => menu.withhold(reason),
                    None => menu.offer_runs(site, *space_needed, unfinished),
                }
            }
            match disk.size >= *space_needed + BTRFS_OVERHEAD {
                true => menu
                    .offer(Choice::Erase(candidate), &format!("ERASE all of {}, and measure it", disk.name)),
                false => menu
                    .withhold(&format!("{} is too small to measure: a run needs {space_needed}", disk.name)),
            }
        }
        menu
    }

    fn offer_runs(&mut self, site: TestVolume, space_needed: Bytes, unfinished: &[Unfinished]) {
        let place = Place::of(&site.disk, &site.filesystem);
        for run in unfinished.iter().filter(|run| run.place == place) {
            self.offer(Choice::Resume(site.clone(), run.clone()), &format!("go on with {}", run.name()));
        }
        let text = format!("measure in the free space of {}; its files are kept", site.volume.name);
        match site.filesystem.free >= space_needed {
            true => self.offer(Choice::UseFreeSpace(site), &text),
            false => self.withhold(&format!("a run needs {space_needed} free")),
        }
    }

    fn offer(&mut self, choice: Choice<'a>, text: &str) {
        self.choices.push(choice);
        let _ = writeln!(self.text, "{:>6}) {text}", self.choices.len());
    }

    fn withhold(&mut self, reason: &str) {
        let _ = writeln!(self.text, "      - {reason}");
    }

    pub fn take(self, answer: &str) -> Option<Choice<'a>> {
        self.choices.into_iter().nth(answer.parse::<usize>().ok()?.checked_sub(1)?)
    }
}

/// Why writing to the filesystem could cost its owner data.
fn hazard(filesystem: &Filesystem, is_hibernated: bool) -> Option<&'static str> {
    let is_in_use = filesystem.left_mounted_on.as_ref().is_some_and(|path| path != MOUNT_POINT);
    match () {
        () if is_hibernated => Some("a hibernated system may be using it; wake that and shut it down"),
        () if is_in_use => Some("it was not unmounted; boot its system and shut that down"),
        () if filesystem.spans_devices => Some("it spans several devices"),
        () => None,
    }
}

pub fn describe(Volume { name, size, content }: &Volume) -> String {
    let content = match content {
        Content::Filesystem(Filesystem { kind, label, free, .. }) => match label.as_str() {
            "" => format!("{}, {free} free", kind.name()),
            _ => format!("{} {label:?}, {free} free", kind.name()),
        },
        Content::Fat32 { .. } => "FAT".to_owned(),
        Content::RaidMember => "part of a RAID array".to_owned(),
        Content::Hibernation => "swap that holds a hibernated system".to_owned(),
        Content::Other(name) => (*name).to_owned(),
    };
    format!("{name}: {size}, {content}")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use isobench_linux::volume::{Filesystem, FilesystemKind};

    use crate::run::MOUNT_POINT;
    use crate::*;

    fn ext4(free_gib: u64, left_mounted_on: Option<&str>) -> Content {
        Content::Filesystem(Filesystem {
            kind: FilesystemKind::Ext4,
            label: "a\nb".to_owned(),
            uuid: [1; 16],
            free: Bytes::gib(free_gib),
            spans_devices: false,
            left_mounted_on: left_mounted_on.map(str::to_owned),
        })
    }

    fn candidate(size_gib: u64, contents: &[Content]) -> Candidate {
        let sysfs = tempfile::tempdir().unwrap();
        fs::create_dir(sysfs.path().join("queue")).unwrap();
        let sectors = (size_gib << 21).to_string();
        let files = [
            ("dev", "8:0"),
            ("size", &sectors),
            ("queue/logical_block_size", "512"),
            ("queue/rotational", "0"),
        ];
        files.iter().for_each(|(name, text)| fs::write(sysfs.path().join(name), text).unwrap());
        let volume =
            |content: &Content| Volume { name: "p".to_owned(), size: Bytes(0), content: content.clone() };
        let (disk, volumes) = (Disk::at(sysfs.path()).unwrap(), contents.iter().map(volume).collect());
        Candidate { disk, volumes, space_needed: Bytes::gib(70) }
    }

    fn offers(candidates: &[Candidate]) -> Vec<&'static str> {
        let name = |choice: &Choice| match choice {
            Choice::Resume(..) => "resume",
            Choice::UseFreeSpace(_) => "use",
            Choice::Erase(_) => "erase",
        };
        Menu::of(candidates, &[]).choices.iter().map(name).collect()
    }

    #[test]
    fn free_space_is_offered_only_where_it_is_enough_and_safe() {
        assert_eq!(offers(&[candidate(500, &[ext4(80, None), ext4(60, None)])]), ["use", "erase"]);
        assert_eq!(offers(&[candidate(500, &[ext4(80, Some(MOUNT_POINT))])]), ["use", "erase"]);
        assert_eq!(offers(&[candidate(500, &[ext4(80, Some("/")), Content::RaidMember])]), ["erase"]);
        assert_eq!(
            offers(&[candidate(500, &[ext4(80, None)]), candidate(70, &[Content::Hibernation])]),
            ["erase"]
        );
    }

    #[test]
    fn only_a_listed_number_chooses() {
        let candidates = [candidate(500, &[ext4(80, None)])];
        assert!(Menu::of(&candidates, &[]).text.contains(r#"ext4 "a\nb""#));
        assert!(matches!(Menu::of(&candidates, &[]).take("2"), Some(Choice::Erase(_))));
        assert!(
            ["", "0", "3", "-1", "y"].iter().all(|answer| Menu::of(&candidates, &[]).take(answer).is_none())
        );
    }
}
