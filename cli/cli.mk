# The hunkgc command. Included by the top Makefile; paths are from the project's root.

CLI_SOURCES := cli/Cargo.toml Cargo.toml Cargo.lock $(shell find cli/src report-format -type f)

all: build/bin/hunkgc

build/bin/hunkgc: $(CLI_SOURCES)
	$(CARGO) build --locked --profile tool --package hunkgc-cli
	install -D $(CARGO_TARGET_DIR)/tool/hunkgc $@

.PHONY: test-cli-programs

# These need Chromium and Go.
test-cli-programs: build/bin/hunkgc
	set -e; for test in cli/tests/programs/*; do HUNKGC=build/bin/hunkgc $$test; done

.PHONY: demo-leaks

demo: demo-leaks

demo-leaks: all build/examples/leak
	@echo '== examples/leak.c under the leak checker, which exits with 23'
	build/bin/hunkgc run -- build/examples/leak; test $$? = 23

build/examples/leak: examples/leak.c
	@mkdir -p $(@D)
	$(CC) -g -Wall -Wextra -Werror $< -o $@
