//! Builds and boots the QEMU guest, and is its init.
