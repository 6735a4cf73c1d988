.PHONY: run test test-tools test-build test-systemd test-host test-unlike test-protect test-try test-tour reference test-image test-fleet dist test-dist lint bench build

TEST_TOOLS = qemu btrfs xfs mmdebstrap fakeroot e2fs kmod sfdisk chromium poppler tmux hwdb ip git prometheus
CARGO_TEST = cargo test --release --locked --workspace
# Tests that need a program, a guest or the public results are ignored unless they are asked for.
TEST_FILES = $(wildcard crates/*/tests/*.rs) $(patsubst %/main.rs,%,$(wildcard crates/*/tests/*/main.rs))
GUESTLESS = $(filter-out guest host image,$(sort $(basename $(notdir $(TEST_FILES)))))
SKIP_WITHOUT_DATA = $(if $(ISOBENCH_DATA),,--skip public) $(if $(ISOBENCH_REFERENCE),,--skip as_resctl_benchs)
SKIP_LONG = --skip long:: --skip the_demo_shows --skip names:: --skip fleet:: --skip unlike:: --skip deployed:: --skip contest:: --skip tour::
# Where scripts/install-tools puts what it unpacks.
export PATH := $(PATH):$(CURDIR)/target/tools

run: build
	scripts/install-tools qemu btrfs
	target/release/isobench tune --lab --lab-disk flash --quick

build:
	cargo build --release --locked

# Release builds, since the guests run this very code on an emulated CPU. The systemd guests measure
# little and leave a core idle, so another target may be named to run BESIDE them.
test: test-tools
	$(CARGO_TEST)
	$(CARGO_TEST) --lib $(GUESTLESS:%=--test %) -- --ignored $(SKIP_WITHOUT_DATA)
	$(MAKE) -j2 test-systemd $(BESIDE)
	$(CARGO_TEST) --test guest -- --ignored $(SKIP_LONG)
	$(CARGO_TEST) --test host -- --ignored real_service::

test-tools:
	scripts/install-tools $(TEST_TOOLS)

test-build:
	$(CARGO_TEST) --no-run

test-systemd:
	$(CARGO_TEST) --test host -- --ignored $(SKIP_LONG) --skip real_service::

# Every test in a guest, the long ones too. Over an hour on an idle machine.
test-host: test-tools
	$(CARGO_TEST) --test host --test guest -- --ignored --nocapture --skip fleet:: --skip unlike:: --skip deployed:: --skip contest:: --skip tour:: $(ONLY)

# Guests that differ as people's machines do. About an hour on an idle machine.
test-unlike:
	scripts/install-tools qemu mmdebstrap fakeroot e2fs kmod sfdisk
	$(CARGO_TEST) --test host -- --ignored --nocapture --test-threads 1 unlike::$(ONLY)

# protect, status, top and metrics on a stock Debian guest, with Prometheus. About 20 minutes.
test-protect:
	scripts/install-tools qemu mmdebstrap fakeroot e2fs kmod sfdisk prometheus
	$(CARGO_TEST) --test host -- --ignored --nocapture --test-threads 1 deployed::$(ONLY)

# try on a host: each control on a kernel that is built for it, PostgreSQL, etcd and faulty commands. About 45 minutes.
test-try:
	scripts/install-tools qemu mmdebstrap fakeroot e2fs kmod sfdisk gcc flex bison bc libelf
	$(CARGO_TEST) --test host -- --ignored --nocapture --test-threads 1 contest::$(ONLY)

# Every chapter and key of the tour, in a terminal. About 10 minutes on an idle machine.
test-tour:
	scripts/install-tools qemu btrfs mmdebstrap fakeroot e2fs kmod sfdisk tmux
	$(CARGO_TEST) --test guest --test host -- --ignored --nocapture tour::$(ONLY)

# The bootable stick, under UEFI firmware. Half an hour on an idle machine.
test-image:
	scripts/install-tools qemu ovmf mtools fat btrfs e2fs sfdisk
	$(CARGO_TEST) --test image -- --ignored --nocapture --test-threads 1 $(ONLY)

# Lints contrib, then runs the playbooks over SSH against two guests. About an hour.
test-fleet:
	scripts/install-tools qemu mmdebstrap fakeroot e2fs kmod sfdisk ansible ssh
	scripts/lint-contrib
	$(CARGO_TEST) --test host -- --ignored --nocapture fleet::$(ONLY)

# A static binary as a tarball and a .deb, in target/dist.
dist:
	scripts/dist

# Installs by each route, and tunes in the lab with each. About half an hour.
test-dist:
	scripts/install-tools qemu btrfs
	scripts/test-dist $(FLAGS)

# Writes docs/reference.md from the flags.
reference:
	ISOBENCH_WRITE_REFERENCE=1 $(CARGO_TEST) --bin isobench the_reference

# In release, to reuse the macros and build scripts that the tests built.
lint:
	scripts/install-tools shellcheck
	cargo fmt --all --check
	nice -n 19 cargo check --release --locked --workspace
	nice -n 19 cargo clippy --release --locked --workspace --all-targets -- -D warnings
	shellcheck crates/isobench/tests/host/*.sh crates/isobench/tests/host/services/*.sh scripts/* .ci/run

# About seven hours on an idle machine. Choose parts with, say, ONLY="demo fio".
bench:
	scripts/install-tools qemu btrfs mmdebstrap fakeroot e2fs kmod sfdisk fio time perf sockperf iperf3 likwid ip tmux
	cargo build --release --locked --workspace --examples
	cargo bench --locked --workspace --bench targets -- $(ONLY)
