.PHONY: run build test test-tools test-build test-long test-status test-dist dist reference lint bench

TEST_TOOLS = qemu btrfs xfs mmdebstrap fakeroot e2fs kmod sfdisk chromium poppler tmux hwdb ip git prometheus
CARGO_TEST = cargo test --release --locked --workspace
# Tests that need a program, a guest or the public results are ignored unless they are asked for.
TEST_FILES = $(wildcard crates/*/tests/*.rs) $(patsubst %/main.rs,%,$(wildcard crates/*/tests/*/main.rs))
GUESTLESS = $(filter-out guest host image,$(sort $(basename $(notdir $(TEST_FILES)))))
SKIP_WITHOUT_DATA = $(if $(ISOBENCH_DATA),,--skip public) $(if $(ISOBENCH_REFERENCE),,--skip as_resctl_benchs)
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
	$(MAKE) test-short

test-tools:
	scripts/install-tools $(TEST_TOOLS)

test-build:
	$(CARGO_TEST) --no-run

# The tiers of the tests in guests, which docs/architecture.md describes. ONLY=NAME chooses among a tier's tests.
DEBIAN_GUEST = qemu mmdebstrap fakeroot e2fs kmod sfdisk
TOOLS_host = $(TEST_TOOLS)
TOOLS_unlike = $(DEBIAN_GUEST)
TOOLS_protect = $(DEBIAN_GUEST) prometheus
TOOLS_try = $(DEBIAN_GUEST) gcc flex bison bc libelf
TOOLS_why = $(DEBIAN_GUEST)
TOOLS_governor = $(DEBIAN_GUEST)
TOOLS_containers = $(DEBIAN_GUEST) kubernetes openssl
TOOLS_tour = $(DEBIAN_GUEST) btrfs tmux
TOOLS_image = qemu ovmf mtools fat btrfs xfs e2fs sfdisk
TOOLS_fleet = $(DEBIAN_GUEST) ansible ssh
LONG_TIERS = host unlike protect governor containers why try tour image fleet
TIERS = $(addprefix test-,systemd short $(LONG_TIERS))
.PHONY: $(TIERS)

$(TIERS): test-%:
	$(if $(TOOLS_$*),scripts/install-tools $(TOOLS_$*))
	$(if $(filter fleet,$*),scripts/lint-contrib)
	scripts/guest-tests $* $(ONLY)

# Every long test that has not passed on this code yet, so that it resumes. About six hours.
test-long:
	scripts/install-tools $(sort $(foreach tier,$(LONG_TIERS),$(TOOLS_$(tier))))
	scripts/lint-contrib
	scripts/guest-tests long $(ONLY)

test-status:
	@scripts/guest-tests status $(ONLY)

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
	shellcheck crates/isobench/tests/host/*.sh crates/isobench/tests/host/*/*.sh scripts/* .ci/run

# About seven hours on an idle machine. Choose parts with, say, ONLY="demo fio".
bench:
	scripts/install-tools qemu btrfs mmdebstrap fakeroot e2fs kmod sfdisk fio time perf sockperf iperf3 likwid ip tmux kubernetes
	cargo build --release --locked --workspace --examples
	cargo bench --locked --workspace --bench targets -- $(ONLY)
