BUILD := $(or $(CARGO_TARGET_DIR),target)
HOST = $(shell rustc -vV | sed -n 's/^host: //p' | tr a-z- A-Z_)

.PHONY: run build test lint bench dist

run: build
	scripts/as-root $(BUILD)/release/tailcost $(ARGS)

build:
	scripts/setup build
	cargo build --locked --release

# Everything is built as the caller. Only the test programs run as root.
test:
	scripts/setup test
	scripts/dist arm64 --quick || test "$$CI" != true
	CARGO_TARGET_$(HOST)_RUNNER=$(CURDIR)/scripts/as-root cargo test --locked $(ARGS)

lint:
	scripts/setup lint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	RUSTDOCFLAGS=-Dwarnings cargo doc --locked --no-deps --lib
	shellcheck .ci/run $$(grep -l '^#!.*bash' scripts/* bench/*.sh) ansible/roles/*/files/*.sh
	clang-format --dry-run --Werror $$(find bench examples tests -name '*.[ch]')
	mypy --strict --cache-dir $(BUILD)/mypy bench
	cd ansible && ansible-lint --offline --strict </dev/null 2>&1

bench: build
	scripts/setup bench
	scripts/as-root bench/all.sh $(BUILD)/release/tailcost

dist:
	scripts/dist $(ARCH)
