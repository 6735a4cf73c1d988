//! The IO generator.
