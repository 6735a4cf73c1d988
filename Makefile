.PHONY: run test test-host test-image lint bench build

TEST_TOOLS = qemu btrfs mmdebstrap fakeroot e2fs kmod sfdisk chromium poppler tmux

run: build
	scripts/install-tools qemu btrfs
	target/release/isobench tune --lab --quick

build:
	cargo build --release --locked

# Release builds, since the guests run this very code on an emulated CPU.
test:
	scripts/install-tools $(TEST_TOOLS)
	ISOBENCH_GUEST_TESTS=1 cargo test --release --locked --workspace

# Every test in a guest, the long ones too. Over an hour on an idle machine.
test-host:
	scripts/install-tools $(TEST_TOOLS)
	ISOBENCH_GUEST_TESTS=1 cargo test --release --locked --workspace --test host --test guest -- \
		--include-ignored --nocapture $(ONLY)

# The bootable stick, under UEFI firmware. Half an hour on an idle machine.
test-image:
	scripts/install-tools qemu ovmf mtools btrfs e2fs sfdisk
	cargo test --release --locked --workspace --test image -- --ignored --nocapture --test-threads 1 $(ONLY)

lint:
	scripts/install-tools shellcheck
	cargo fmt --all --check
	cargo check --locked --workspace
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck crates/isobench/tests/host/*.sh scripts/* .ci/run

# About three hours on an idle machine. Choose parts with, say, ONLY="demo fio".
bench:
	scripts/install-tools qemu btrfs fio time
	cargo build --release --locked --workspace --examples
	cargo bench --locked --workspace --bench targets -- $(ONLY)
