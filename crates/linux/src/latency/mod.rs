//! Device completion latency from the kernel.
