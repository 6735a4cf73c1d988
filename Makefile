.PHONY: run test lint bench build

run: build
	scripts/install-tools qemu btrfs
	target/release/isobench tune --lab --quick

build:
	cargo build --release --locked

# Release builds, since the guests run this very code on an emulated CPU.
test:
	scripts/install-tools qemu btrfs
	ISOBENCH_GUEST_TESTS=1 cargo test --release --locked --workspace

lint:
	scripts/install-tools shellcheck
	cargo fmt --all --check
	cargo check --locked --workspace
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck scripts/* .ci/run

# About 45 minutes on an idle machine. Choose parts with, say, ONLY="demo fio".
bench:
	scripts/install-tools qemu btrfs fio time
	cargo build --release --locked --workspace --examples
	cargo bench --locked --workspace --bench targets -- $(ONLY)
