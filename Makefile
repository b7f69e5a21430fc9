# See docs/internals/development.md. Targets that use the local cluster need Linux and root, and install any missing
# tools.

# The cluster's version: 1.30.3 to 1.34.3. The default is in tests/cluster/common.sh.
export K8S_VERSION

# End-to-end tests mostly wait, so more of them run at once than there are cores.
TEST_THREADS ?= 6
# Runs only the tests whose names contain this text.
FILTER ?=
# The benchmark's rows and flags, such as 'job-each --repeats=5'. See --help.
BENCH ?=
CHAOS_TESTS ?= 500
CHAOS_WORKER_TESTS ?= 100000
PARITY_SEEDS ?= 0..100

INSTALL := tests/cluster/install
CLUSTER := tests/cluster/cluster
HOST = $(shell rustc --print host-tuple)
BUILD_RELEASE = RUSTFLAGS='$(if $(findstring linux,$(HOST)),-C target-feature=+crt-static)' \
	cargo build --locked --workspace --release --target $(HOST)
RELEASE = $(or $(CARGO_TARGET_DIR),target)/$(HOST)/release
SHELL_SCRIPTS = $(shell git grep -lE '^(\#!.*\b(ba)?sh|\# shellcheck shell=.*)$$' -- ':!*.md' ':!*.rs')

# A stock Job controller would hold all the tests on the shared cluster to 20 requests a second between them.
WITH_CLUSTER = CONTROLLER_FLAGS='--kube-api-qps=200 --kube-api-burst=400' $(CLUSTER) with

.PHONY: build release tools test lint demo chaos parity upgrade-test record-traps mutants bench docs dist

build:
	cargo build --locked --workspace --all-targets

release:
	$(BUILD_RELEASE) --bins

tools:
	$(INSTALL)
	tests/cluster/webhook tools
	tests/suites/suites build >/dev/null
	tests/cluster/postgres >/dev/null
	tests/cluster/nginx -v
	tests/cluster/nodejs --version
	$(INSTALL) packages chromium crun fish libxml2-utils perl zsh
	$(INSTALL) packages bats phpunit maven libsurefire-java junit4 default-jdk-headless

ifdef TESTJOBS_KUBECONFIG
test: build
	cargo test --locked --workspace --lib -- --skip conformance:: $(FILTER)
	cargo test --locked --workspace --test e2e -- --test-threads=$(TEST_THREADS) --skip disruptive:: $(or $(FILTER),runs::)
else
test: tools build
	$(if $(FILTER),,tests/pytest-plugin/run)
	$(WITH_CLUSTER) cargo test --locked --workspace --no-fail-fast -- --test-threads=$(TEST_THREADS) $(FILTER)
endif

demo:
	$(INSTALL)
	$(INSTALL) packages buildah
	cargo build --locked --workspace --bins
	$(CLUSTER) with tests/demo

chaos: build release
	$(INSTALL)
	CHAOS_TESTS=$(CHAOS_TESTS) CHAOS_WORKER_TESTS=$(CHAOS_WORKER_TESTS) TESTJOBS_BIN_DIR=$(abspath $(RELEASE)) \
		$(CLUSTER) with cargo test --locked --workspace --test e2e -- --nocapture --test-threads=1 runs::chaos::

# Compares the plugin's verdicts on generated suites with those of the frameworks' own runs.
parity: build
	$(INSTALL)
	PARITY_SEEDS=$(PARITY_SEEDS) $(WITH_CLUSTER) cargo test --locked --workspace --test e2e -- --nocapture frameworks::parity::

# RELEASED_PLUGIN names a build of the last release, which is otherwise made from the repository's history.
upgrade-test:
	$(INSTALL)
	cargo build --locked --workspace --bins
	$(WITH_CLUSTER) tests/upgrade

# Records how the real frameworks behave on the tests in each traps.json. FRAMEWORKS limits that to a
# comma-separated list.
record-traps:
	$(INSTALL)
	RECORD_TRAPS=$(or $(FRAMEWORKS),all) cargo test --locked --workspace --lib grade::traps

# The code that decides verdicts.
VERDICT_CODE = engine/grade/*.rs engine/jobs/batch_clock.rs engine/jobs/workers/ending.rs observe/judge.rs \
	observe/state.rs journal/*.rs model/exit.rs model/quarantine.rs evidence/assignments/*.rs worker/frame.rs framework/**/*.rs

mutants:
	cargo mutants --output target $(foreach file,$(VERDICT_CODE),--file 'kubectl-testjobs/src/$(file)') -- --lib

lint:
	command -v shellcheck >/dev/null || $(INSTALL) packages shellcheck
	cargo fmt --all --check
	rustfmt --edition=2024 --check tests/suites/nextest/*/*.rs
	shellcheck --external-sources $(SHELL_SCRIPTS)
	tests/suites/suites lint
	command -v tsc >/dev/null || $(INSTALL) packages node-typescript nodejs
	tsc --noEmit --strict --allowJs --checkJs --target es2021 --lib es2021,dom,dom.iterable --moduleDetection force \
		--typeRoots none kubectl-testjobs/templates/report.js kubectl-testjobs/src/report/html/contrast.js
	cargo clippy --locked --workspace --all-targets -- -D warnings

bench: tools release
	$(INSTALL) packages time
	$(CLUSTER) with $(RELEASE)/bench $(BENCH)

# Rewrites the command reference and the suite's schema.
docs:
	UPDATE_DOCS=1 cargo test --locked --workspace --lib is_current

DIST_DIR ?= dist

# See docs/internals/development.md. DIST_BINARY names a plugin that is built already.
dist:
ifndef DIST_BINARY
	$(BUILD_RELEASE) --bin kubectl-testjobs
endif
	kubectl-testjobs/dist/package '$(or $(DIST_BINARY),$(RELEASE)/kubectl-testjobs)' \
		'$(DIST_DIR)' $(DIST_URL)
