# The hunkgc command. Included by the top Makefile; paths are from the project's root.

CARGO ?= cargo
CLI_TARGET ?= build/cli
CLI_FLAGS := --manifest-path cli/Cargo.toml --target-dir $(CLI_TARGET) --locked
CLI_SOURCES := cli/Cargo.toml cli/Cargo.lock cli/findings/Cargo.toml $(shell find cli/src cli/findings/src -type f)

all: build/bin/hunkgc

build/bin/hunkgc: $(CLI_SOURCES)
	$(CARGO) build $(CLI_FLAGS) --release
	install -D $(CLI_TARGET)/release/hunkgc $@

.PHONY: test-cli test-cli-programs lint-cli

test-cli:
	$(CARGO) test $(CLI_FLAGS)

# These need Chromium and Go.
test-cli-programs: build/bin/hunkgc
	set -e; for test in cli/tests/programs/*; do HUNKGC=build/bin/hunkgc $$test; done

lint-cli:
	$(CARGO) fmt --manifest-path cli/Cargo.toml --all --check
	$(CARGO) clippy $(CLI_FLAGS) --all-targets -- -D warnings

.PHONY: demo-leaks

demo: demo-leaks

demo-leaks: all build/examples/leak
	@echo '== examples/leak.c under the leak checker, which exits with 23'
	build/bin/hunkgc run -- build/examples/leak; test $$? = 23

build/examples/leak: examples/leak.c
	@mkdir -p $(@D)
	$(CC) -g -Wall -Wextra -Werror $< -o $@
