//! All that a key can change. A knob has the same key in every chapter.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Neighbour {
    Backup,
    Leak,
    CpuHog,
    Syncer,
    Writer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Control {
    #[default]
    None,
    Iocost,
    IoMax,
    IoLatency,
    Bfq,
}

/// How much of the disk's speed iocost hands out, or io.max leaves the neighbours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scale {
    /// The share is less than the service needs.
    Starving,
    /// The share is a little more than the service needs.
    Tight,
    #[default]
    Safe,
    Full,
    /// The share is more than the disk can do.
    Excessive,
}

/// Whom the weights favour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Favoured {
    #[default]
    Service,
    Nobody,
    Neighbours,
}

/// How far the service's `memory.high` is under what it uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Squeeze {
    #[default]
    None,
    Slight,
    Hard,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Knobs {
    pub neighbours: BTreeSet<Neighbour>,
    pub control: Control,
    pub scale: Scale,
    pub io_weights: Favoured,
    pub cpu_weights: Favoured,
    pub lacks_memory_low: bool,
    pub squeeze: Squeeze,
    /// The service needs CPU time instead of the disk.
    pub computes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Knob {
    Backup,
    Leak,
    CpuHog,
    Syncer,
    Writer,
    Iocost,
    IoMax,
    IoLatency,
    Bfq,
    Slower,
    Faster,
    IoWeights,
    CpuWeights,
    MemoryLow,
    MemoryHigh,
    /// All that `protect` sets.
    Protection,
}

impl Knob {
    pub fn key_and_label(self) -> (char, &'static str) {
        match self {
            Self::Backup => ('b', "backup"),
            Self::Leak => ('l', "leak"),
            Self::CpuHog => ('c', "CPU hog"),
            Self::Syncer => ('s', "syncer"),
            Self::Writer => ('d', "writer"),
            Self::Iocost => ('i', "iocost"),
            Self::IoMax => ('x', "io.max"),
            Self::IoLatency => ('t', "io.latency"),
            Self::Bfq => ('f', "BFQ"),
            Self::Slower => ('-', "lower"),
            Self::Faster => ('+', "raise scale"),
            Self::IoWeights => ('w', "io.weight"),
            Self::CpuWeights => ('u', "cpu.weight"),
            Self::MemoryLow => ('m', "memory.low"),
            Self::MemoryHigh => ('h', "memory.high"),
            Self::Protection => ('p', "protection"),
        }
    }

    pub fn neighbour(self) -> Option<Neighbour> {
        match self {
            Self::Backup => Some(Neighbour::Backup),
            Self::Leak => Some(Neighbour::Leak),
            Self::CpuHog => Some(Neighbour::CpuHog),
            Self::Syncer => Some(Neighbour::Syncer),
            Self::Writer => Some(Neighbour::Writer),
            _ => None,
        }
    }

    pub fn control(self) -> Option<Control> {
        match self {
            Self::Iocost => Some(Control::Iocost),
            Self::IoMax => Some(Control::IoMax),
            Self::IoLatency => Some(Control::IoLatency),
            Self::Bfq => Some(Control::Bfq),
            _ => None,
        }
    }
}

impl Scale {
    const RISING: [Self; 5] = [Self::Starving, Self::Tight, Self::Safe, Self::Full, Self::Excessive];

    fn moved(self, steps: isize) -> Self {
        Self::RISING.get((self as usize).wrapping_add_signed(steps)).copied().unwrap_or(self)
    }
}

impl Favoured {
    fn next(self) -> Self {
        match self {
            Self::Service => Self::Nobody,
            Self::Nobody => Self::Neighbours,
            Self::Neighbours => Self::Service,
        }
    }
}

impl Knobs {
    pub fn is_protected(&self) -> bool {
        *self == self.with_protection(true)
    }

    pub fn with_protection(&self, is_on: bool) -> Self {
        let (control, weights) =
            if is_on { (Control::Iocost, Favoured::Service) } else { (Control::None, Favoured::Nobody) };
        Self { control, io_weights: weights, cpu_weights: weights, lacks_memory_low: !is_on, ..self.clone() }
    }

    pub fn turn(&mut self, knob: Knob) {
        if let Some(neighbour) = knob.neighbour()
            && !self.neighbours.remove(&neighbour)
        {
            self.neighbours.insert(neighbour);
        }
        if let Some(control) = knob.control() {
            self.control = if self.control == control { Control::None } else { control };
        }
        match knob {
            Knob::Slower => self.scale = self.scale.moved(-1),
            Knob::Faster => self.scale = self.scale.moved(1),
            Knob::IoWeights => self.io_weights = self.io_weights.next(),
            Knob::CpuWeights => self.cpu_weights = self.cpu_weights.next(),
            Knob::MemoryLow => self.lacks_memory_low ^= true,
            Knob::MemoryHigh => {
                self.squeeze = match self.squeeze {
                    Squeeze::None => Squeeze::Slight,
                    Squeeze::Slight => Squeeze::Hard,
                    Squeeze::Hard => Squeeze::None,
                }
            }
            Knob::Protection => *self = self.with_protection(!self.is_protected()),
            _ => {}
        }
    }
}
