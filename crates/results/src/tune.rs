//! The `iocost-tune` job: series, curves and solutions.
