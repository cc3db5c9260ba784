# The hunkgc command. Included by the top Makefile; paths are from the project's root.

CLI_SOURCES := cli/Cargo.toml Cargo.toml Cargo.lock $(shell find cli/src report-format -type f)

all: $(OUT)/bin/hunkgc

# With flags of its own, only the last step is made again, and its result stays out of Cargo's folder.
$(OUT)/bin/hunkgc: $(CLI_SOURCES)
ifdef COMMAND_LINK_FLAGS
	@mkdir -p $(@D) $(OUT)/link
	$(CARGO) rustc $(CARGO_FLAGS) --profile tool --package hunkgc-cli --bin hunkgc -- \
	  --emit link=$(abspath $(OUT))/link/hunkgc $(COMMAND_LINK_FLAGS:%=-C link-arg=%)
	install $(OUT)/link/hunkgc $@
else
	$(CARGO) build $(CARGO_FLAGS) --profile tool --package hunkgc-cli
	install -D $(CARGO_OUT)/tool/hunkgc $@
endif

# `hunkgc run --children` preloads these. Each is the library of its name, and also exports the wrappers of link/wrapped.txt.
WRAPPED := $(file <link/wrapped.txt)
CHILDREN := $(OUT)/lib/hunkgc-children

all: $(CHILDREN)/libhunkgc.so $(CHILDREN)/libhunkgc-malloc.so

$(CHILDREN)/libhunkgc.so: $(OUT)/link/exports.map
$(CHILDREN)/libhunkgc-malloc.so: $(OUT)/link/malloc.map
$(CHILDREN)/%.so: $(ARCHIVES)/libhunkgc.a link/wrapped.txt
	@mkdir -p $(@D)
	sed 's/global:/& _Exit; $(strip $(WRAPPED:=;))/' $(filter %.map,$^) > $(OUT)/link/children-$*.map
	$(CC) $(SHARED_FLAGS) $(LDFLAGS) -Wl,-soname,$(SONAME:libhunkgc.%=$*.%),--version-script=$(OUT)/link/children-$*.map \
	  -Wl,-u,malloc,--defsym=_Exit=hunkgc__exit $(foreach name,$(WRAPPED),-Xlinker --defsym=$(name)=hunkgc_$(name)) \
	  -o $@ $< $(SYSTEM_LIBS)

.PHONY: test-cli-programs

# These need Chromium, Go and Python's jsonschema.
test-cli-programs: build/bin/hunkgc
	set -e; for test in cli/tests/programs/*; do HUNKGC=build/bin/hunkgc $$test; done

.PHONY: demo-leaks demo-profile

demo: demo-leaks demo-profile

demo-leaks: all build/examples/leak
	@echo '== examples/leak.c under the leak checker, which exits with 23'
	build/bin/hunkgc run -- build/examples/leak; test $$? = 23

demo-profile: all build/examples/peak
	@echo '== examples/peak.c, which is killed, and the profile that it leaves'
	build/bin/hunkgc run --profile build/examples/peak.profile -- build/examples/peak; test $$? = 137
	build/bin/hunkgc report build/examples/peak.profile --top 3 --format text --html build/examples/peak.html
	@echo 'build/examples/peak.html has its chart and flame graphs'

build/examples/leak build/examples/peak: build/examples/%: examples/%.c
	@mkdir -p $(@D)
	$(CC) -g -Wall -Wextra -Werror $< -o $@

.PHONY: test-live-aarch64

test-live-aarch64:
	@cli/tests/aarch64/run '$(ONLY)'
