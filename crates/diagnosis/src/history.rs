//! The episodes that the recorder has seen, in a file that never grows.
//!
//! The file is a header and a ring of slots, each a line of JSON after its checksum, padded with spaces. It is written
//! whole once, so a full disk cannot fail a later write. An episode has two slots, which its updates take in turn, so a
//! power cut loses at most the last update.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use isobench_document::printable;
use isobench_model::units::UnixTime;
use serde::{Deserialize, Serialize};

use crate::finding::{Cause, Culprit};
use crate::text::percent;

pub const PATH: &str = "/var/lib/isobench-history/episodes";
const FORMAT_VERSION: u32 = 1;
const MOST_EPISODES: u64 = 1024;
const SLOT: usize = 1024;
const SIZE: usize = SLOT * (1 + 2 * MOST_EPISODES as usize);

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error(
        "there is no history in {0}; `isobench metrics --listen` records one, as `isobench doc why` describes"
    )]
    Absent(PathBuf),
    #[error("cannot use {path}: {cause}{}", if cause.kind() == io::ErrorKind::PermissionDenied { "; try it with sudo" } else { "" })]
    Unusable { path: PathBuf, cause: io::Error },
    #[error("{0} is not a history of stalls; name another file, or move it away")]
    Foreign(PathBuf),
    #[error("{0} is a history of format {1}, from a later isobench; upgrade to read it")]
    Newer(PathBuf, u32),
    #[error("another isobench records in {0}")]
    Busy(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Header {
    isobench_history: u32,
}

/// One victim's stall by one cause, for as long as it lasted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    pub start: UnixTime,
    pub seconds: f64,
    pub name: String,
    pub cgroup: String,
    pub stalled: f64,
    pub cause: Cause,
    pub culprits: Vec<Culprit>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    id: u64,
    revision: u64,
    episode: Episode,
}

fn checksum(text: &str) -> String {
    let mut sum = flate2::Crc::new();
    sum.update(text.as_bytes());
    format!("{:08x}", sum.sum())
}

fn slot(value: &impl Serialize) -> Option<Vec<u8>> {
    let text = serde_json::to_string(value).ok()?;
    let mut line = format!("{} {text}", checksum(&text)).into_bytes();
    (line.len() < SLOT).then(|| {
        line.resize(SLOT - 1, b' ');
        line.push(b'\n');
        line
    })
}

fn in_slot<'a, T: Deserialize<'a>>(slot: &'a [u8]) -> Option<T> {
    let (sum, text) = str::from_utf8(slot).ok()?.trim_end().split_once(' ')?;
    serde_json::from_str(text).ok().filter(|_| sum == checksum(text))
}

/// The newest revision of each episode, by its id.
fn entries(file: &File, path: &Path) -> Result<BTreeMap<u64, Entry>, HistoryError> {
    let (mut all, mut reader) = (BTreeMap::<u64, Entry>::new(), BufReader::new(file));
    // A slot is read as a line, since a copy may have other line ends or have lost its padding.
    let mut next = || {
        let mut line = Vec::new();
        let read = reader.by_ref().take(SLOT as u64 + 1).read_until(b'\n', &mut line);
        // A slot that has lost its line's end must not take the first byte of the next.
        let is_overrun = line.len() > SLOT && !line.ends_with(b"\r\n");
        line.truncate(SLOT);
        (read.and_then(|_| reader.seek_relative(-i64::from(is_overrun))).map(|()| line))
            .map_err(|cause| HistoryError::Unusable { path: path.to_owned(), cause })
    };
    match in_slot(&next()?) {
        Some(Header { isobench_history: version }) if version > FORMAT_VERSION => {
            return Err(HistoryError::Newer(path.to_owned(), version));
        }
        Some(_) => {}
        None => return Err(HistoryError::Foreign(path.to_owned())),
    }
    for _ in 0..2 * MOST_EPISODES {
        all.extend(
            in_slot::<Entry>(&next()?)
                .filter(|entry| all.get(&entry.id).is_none_or(|known| known.revision < entry.revision))
                .map(|entry| (entry.id, entry)),
        );
    }
    // An overwritten episode may have left its other slot.
    let newest = all.keys().next_back().copied().unwrap_or_default();
    Ok(all.split_off(&newest.saturating_sub(MOST_EPISODES - 1)))
}

/// The episodes that ended after `since`, oldest first.
pub fn read(path: &Path, since: UnixTime) -> Result<Vec<Episode>, HistoryError> {
    let file = File::open(path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => HistoryError::Absent(path.to_owned()),
        _ => HistoryError::Unusable { path: path.to_owned(), cause },
    })?;
    let episodes = entries(&file, path)?.into_values().map(|entry| entry.episode);
    Ok(episodes.filter(|episode| episode.start.plus(episode.seconds as u64) >= since).collect())
}

pub struct History {
    file: File,
    path: PathBuf,
    next_id: u64,
}

impl History {
    /// Makes the file if there is none.
    pub fn open(path: &Path) -> Result<Self, HistoryError> {
        let unusable = |cause| HistoryError::Unusable { path: path.to_owned(), cause };
        if !path.exists() {
            path.parent().map(fs::create_dir_all).transpose().map_err(unusable)?;
            let mut blank = slot(&Header { isobench_history: FORMAT_VERSION }).unwrap_or_default();
            blank.extend((SLOT..SIZE).map(|place| if place % SLOT == SLOT - 1 { b'\n' } else { b' ' }));
            isobench_store::replace(path, |out| out.write_all(&blank))
                .map_err(|error| unusable(io::Error::other(error)))?;
        }
        let file = File::options().read(true).write(true).open(path).map_err(unusable)?;
        rustix::fs::flock(&file, rustix::fs::FlockOperation::NonBlockingLockExclusive)
            .map_err(|_| HistoryError::Busy(path.to_owned()))?;
        let next_id = entries(&file, path)?.keys().next_back().map_or(0, |newest| newest + 1);
        // The slots of a file that an editor has saved are no longer in their places.
        if file.metadata().map_err(unusable)?.len() % SLOT as u64 != 0 {
            return Err(HistoryError::Foreign(path.to_owned()));
        }
        Ok(Self { file, path: path.to_owned(), next_id })
    }

    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    /// An episode with long names loses its lesser culprits, and then the ends of its names, to fit its slot.
    pub fn write(&self, id: u64, revision: u64, episode: &Episode) -> Result<(), HistoryError> {
        let mut entry = Entry { id, revision, episode: episode.clone() };
        let bytes = loop {
            if let Some(bytes) = slot(&entry) {
                break bytes;
            }
            let Episode { name, cgroup, culprits, .. } = &mut entry.episode;
            if culprits.len() > 1 {
                culprits.pop();
            } else {
                let names =
                    [name, cgroup].into_iter().chain(culprits.iter_mut().map(|culprit| &mut culprit.name));
                names.max_by_key(|text| text.len()).map(String::pop);
            }
        };
        let place = 1 + 2 * (id % MOST_EPISODES) + revision % 2;
        (self.file.write_all_at(&bytes, place * SLOT as u64).and_then(|()| self.file.sync_data()))
            .map_err(|cause| HistoryError::Unusable { path: self.path.clone(), cause })
    }
}

/// The times are in this machine's zone.
pub fn table(episodes: &[Episode]) -> String {
    let row = |episode: &Episode| {
        let start = jiff::Timestamp::from_second(episode.start.0 as i64)
            .unwrap_or_default()
            .to_zoned(jiff::tz::TimeZone::system());
        let culprits: Vec<String> = episode
            .culprits
            .iter()
            .map(|culprit| format!("{} ({})", culprit.name, percent(culprit.share)))
            .collect();
        let length = if episode.seconds < 120.0 {
            format!("{:.0} s", episode.seconds)
        } else {
            format!("{:.0} min", episode.seconds / 60.0)
        };
        let by = if culprits.is_empty() { "-".to_owned() } else { culprits.join(", ") };
        [
            start.strftime("%b %d %H:%M %Z").to_string(),
            length,
            episode.name.clone(),
            percent(episode.stalled),
            episode.cause.to_string(),
            by,
        ]
        .map(|cell| printable(&cell))
    };
    let rows: Vec<[String; 6]> = [["WHEN", "FOR", "WHO", "STALLED", "CAUSE", "BY"].map(str::to_owned)]
        .into_iter()
        .chain(episodes.iter().map(row))
        .collect();
    let widths: [usize; 6] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; 6]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}
