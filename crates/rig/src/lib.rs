//! The real rig: starts workloads, samples them and watches over them.
