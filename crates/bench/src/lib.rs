//! The benchmarks and the rig that they drive, without OS calls.
