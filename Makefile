# See docs/development.md. Targets that need the local cluster need Linux and root, and install what they lack.

# The cluster's version: 1.30.3 to 1.34.3. The default is in tests/cluster/common.sh.
export K8S_VERSION

# End-to-end tests mostly wait, so more of them run at once than there are cores.
TEST_THREADS ?= 8
# Runs only the tests whose names hold this text.
FILTER ?=
# The benchmark's rows and flags, such as 'job-each --repeats=5'. See --help.
BENCH ?=
CHAOS_TESTS ?= 500

INSTALL := tests/cluster/install
CLUSTER := tests/cluster/cluster
SHELL_SCRIPTS = $(shell git grep -lE '^(\#!.*\b(ba)?sh|\# shellcheck shell=.*)$$' -- ':!*.md' ':!*.rs')

# A stock Job controller would hold all the tests on the shared cluster to 20 requests a second between them.
WITH_CLUSTER = CONTROLLER_FLAGS='--kube-api-qps=200 --kube-api-burst=400' $(CLUSTER) with

.PHONY: build tools test lint demo chaos bench

build:
	cargo build --locked --workspace --all-targets

tools:
	$(INSTALL)
	tests/cluster/webhook tools
	tests/suites/suites build >/dev/null

ifdef TESTJOBS_KUBECONFIG
test: build
	cargo test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS) \
		--skip disruptive:: --skip local_cluster:: --skip webhook:: $(FILTER)
else
test: tools build
	$(WITH_CLUSTER) cargo test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS) $(FILTER)
endif

demo:
	$(INSTALL)
	$(INSTALL) packages buildah
	cargo build --locked --workspace --bins
	$(CLUSTER) with tests/demo

chaos: build
	$(INSTALL)
	CHAOS_TESTS=$(CHAOS_TESTS) $(CLUSTER) with cargo test --locked --workspace --test e2e -- --nocapture runs::chaos::

lint:
	command -v shellcheck >/dev/null || $(INSTALL) packages shellcheck
	cargo fmt --all --check
	shellcheck --external-sources $(SHELL_SCRIPTS)
	tests/suites/suites lint
	cargo clippy --locked --workspace --all-targets -- -D warnings

bench: HOST = $(shell rustc --print host-tuple)
bench: tools
	$(INSTALL) packages time
	RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --workspace --bins --release --target $(HOST)
	$(CLUSTER) with $(or $(CARGO_TARGET_DIR),target)/$(HOST)/release/bench $(BENCH)
