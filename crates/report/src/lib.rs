//! Renders results for people and scripts.
