//! The parameters that one job finds and later ones use.

use serde::{Deserialize, Serialize};

use crate::iocost::IocostParams;
use crate::service::HashdParams;
use crate::units::Bytes;

/// What `apply` hands to later jobs, and `commit` to later commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub iocost: Option<IocostParams>,
    pub hashd: Option<HashdParams>,
    /// The log rate that goes with `hashd`. The default is the profile's.
    pub log_bps: Option<Bytes>,
}

impl Parameters {
    /// Takes the parameters that `newer` has, and keeps the rest.
    pub fn update(&mut self, newer: &Self) {
        self.iocost = newer.iocost.or(self.iocost);
        if newer.hashd.is_some() {
            (self.hashd, self.log_bps) = (newer.hashd, newer.log_bps);
        }
    }
}
