//! What else of a machine moves the answer, beside its drive and its kernel.

use serde::{Deserialize, Serialize};

use crate::units::Bytes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub page_size: Bytes,
    /// The machine's setting for transparent huge pages. The service and the hog never use them.
    pub huge_pages: Option<String>,
    /// Whether MGLRU was on during the run.
    pub mglru: bool,
    pub numa_nodes: u32,
    /// The share of the filesystem that was in use before the run. The lab's is always empty.
    pub fill: f64,
    /// Whether the command began by trimming the free space.
    pub trimmed: bool,
    pub pcie: Option<PcieLinks>,
}

impl Environment {
    /// The page size of every public run.
    pub const USUAL_PAGE_SIZE: Bytes = Bytes::kib(4);
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcieLinks {
    pub current: PcieLink,
    /// The drive's own best.
    pub most: PcieLink,
}

impl PcieLinks {
    pub fn limits_drive(self) -> bool {
        self.current.gigatransfers < self.most.gigatransfers || self.current.lanes < self.most.lanes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[display("{gigatransfers} GT/s x{lanes}")]
pub struct PcieLink {
    /// The gigatransfers a second on each lane.
    pub gigatransfers: f64,
    pub lanes: u32,
}
