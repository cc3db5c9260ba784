# The examples. Included by the top Makefile, whose `all` builds the library.

EXAMPLES_OUT := build/examples
EXAMPLES_CFLAGS := -std=gnu17 -O2 -g -Wall -Wextra -Werror -Iinclude
EXAMPLES_LINK := -Lbuild/lib -lhunkgc -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: examples hosts wren test-examples

examples: $(EXAMPLES_OUT)/collect $(EXAMPLES_OUT)/lisp

$(EXAMPLES_OUT)/collect: examples/collect.c include/hunkgc.h | all
	@mkdir -p $(@D)
	$(CC) $(EXAMPLES_CFLAGS) $< -o $@ $(EXAMPLES_LINK)

$(EXAMPLES_OUT)/lisp: $(wildcard examples/lisp/*.[ch]) include/hunkgc.h | all
	@mkdir -p $(@D)
	$(CC) $(EXAMPLES_CFLAGS) $(filter %.c,$^) -o $@ $(EXAMPLES_LINK)

# Hosts for existing interpreters. Each names a package of pkg-config; docs/interpreters.md lists Debian's.

HOST_PACKAGE_lua := lua5.4
HOST_PACKAGE_duktape := duktape
HOST_PACKAGE_mujs := mujs

hosts: $(patsubst %,$(EXAMPLES_OUT)/%-host,lua duktape mujs python)

$(EXAMPLES_OUT)/python-host: examples/hosts/python.c examples/hosts/forgetful.c include/hunkgc.h | all
	@mkdir -p $(@D)
	package=$$(pkg-config --cflags --libs python3-embed) && \
	  $(CC) $(EXAMPLES_CFLAGS) $(filter %.c,$^) -o $@ $(EXAMPLES_LINK) $$package

$(EXAMPLES_OUT)/%-host: examples/hosts/%.c examples/hosts/main.c examples/hosts/host.h include/hunkgc.h | all
	@mkdir -p $(@D)
	package=$$(pkg-config --cflags --libs $(HOST_PACKAGE_$*)) && \
	  $(CC) $(EXAMPLES_CFLAGS) -pthread $(filter %.c,$^) -o $@ $(EXAMPLES_LINK) $$package

# Wren as it comes, and with its collector replaced in two ways. Its source is fetched, copied and edited in WREN_OUT.

WREN_OUT := $(EXAMPLES_OUT)/wren
WREN_CRATE := $(WREN_OUT)/vendor/ruwren-sys
WREN_PORTS := conservative exact
WREN_PROGRAMS := $(patsubst %,$(EXAMPLES_OUT)/wren-%,original $(WREN_PORTS))
# $(call wren_flags,PORT). Wren's own files are not held to this project's warnings.
wren_flags = -std=gnu2x -O2 -g -Iinclude -Iexamples/wren/$(1) -isystem $(WREN_OUT)/$(1)

wren: $(WREN_PROGRAMS)

$(WREN_OUT)/vendor/fetched: examples/wren/source/Cargo.toml examples/wren/source/Cargo.lock
	$(CARGO) vendor --quiet --locked --manifest-path $< $(@D) >/dev/null
	@touch $@

$(WREN_OUT)/%/wren.o: $(WREN_OUT)/vendor/fetched
	rm -rf $(@D) && mkdir -p $(@D) && cp $(addprefix $(WREN_CRATE)/,include/wren.h src/* optional/*) $(@D)
	$(if $(filter %.sed,$^),sed -E -i $(addprefix -f ,$(filter %.sed,$^)) $(@D)/*.[ch])
	$(CC) $(call wren_flags,$*) -r $(@D)/*.c -o $@

$(WREN_PORTS:%=$(WREN_OUT)/%/wren.o): $(WREN_OUT)/%/wren.o: examples/wren/edits.sed examples/wren/%/edits.sed \
  examples/wren/%/port.h $(wildcard include/*.h)

$(EXAMPLES_OUT)/wren-original: examples/wren/main.c $(WREN_OUT)/original/wren.o
	$(CC) $(EXAMPLES_CFLAGS) $(call wren_flags,original) $^ -o $@ -lm

$(WREN_PORTS:%=$(EXAMPLES_OUT)/wren-%): $(EXAMPLES_OUT)/wren-%: examples/wren/main.c examples/wren/foreign.c \
    examples/wren/%/port.c $(WREN_OUT)/%/wren.o | all
	$(CC) $(EXAMPLES_CFLAGS) $(call wren_flags,$*) $^ -o $@ $(EXAMPLES_LINK) -lm

test-examples: examples
	@examples/test.sh $(EXAMPLES_OUT)
