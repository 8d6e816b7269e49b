BUILD := $(or $(CARGO_TARGET_DIR),target)
HOST = $(shell rustc -vV | sed -n 's/^host: //p' | tr a-z- A-Z_)
# cargo passes what follows the first -- to the test programs, and ARGS may have one already.
SEPARATOR = $(if $(filter --,$(ARGS)),,--)
# Many tests wait: for a guest that another test boots, for the kernel, or for the one core that times are taken on.
export RUST_TEST_THREADS ?= $(shell expr $$(nproc) + 4)

.PHONY: run build check test lint bench dist

run: build
	scripts/as-root $(BUILD)/release/tailcost $(ARGS)

build:
	scripts/setup build
	cargo build --locked --release

# The tests that need no root, network, QEMU or browser. The others are listed as ignored.
check:
	scripts/setup check
	cargo test --locked $(ARGS)

# Every test. Everything is built as the caller. Only the test programs run as root.
test:
	scripts/setup test
	@if ! scripts/dist arm64 --quick; then \
		test "$$CI" != true || exit 1; \
		without_arm64='--skip arm64_guest'; \
	fi; \
	CARGO_TARGET_$(HOST)_RUNNER=$(CURDIR)/scripts/as-root cargo test --locked $(ARGS) $(SEPARATOR) \
		--include-ignored $${without_arm64:-}; \
	status=$$?; \
	test -z "$${without_arm64:-}" || echo "The arm64 build failed, so the tests named arm64_guest_* were NOT run." >&2; \
	exit $$status

lint:
	scripts/setup lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	RUSTDOCFLAGS=-Dwarnings cargo doc --locked --no-deps --lib
	scripts/actionlint
	shellcheck .ci/run action/* $$(grep -l '^#!.*bash' scripts/* bench/*.sh) ansible/roles/*/files/*.sh
	clang-format --dry-run --Werror $$(find bench examples tests -name '*.[ch]')
	mypy --strict --cache-dir $(BUILD)/mypy bench
	cd ansible && ansible-lint --offline --strict </dev/null 2>&1

bench: build
	scripts/setup bench
	scripts/as-root bench/all.sh $(BUILD)/release/tailcost

dist:
	scripts/dist $(ARCH)
