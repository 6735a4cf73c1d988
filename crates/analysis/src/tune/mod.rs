//! From probes to solutions.
