//! The drive database, through the real binary, `systemd-hwdb` and a browser.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

mod add;
mod build;
#[path = "../common/mod.rs"]
mod common;
mod hwdb;
mod lookup;
mod site;
mod support;
mod workflow;
