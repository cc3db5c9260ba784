# The examples. Included by the top Makefile, whose `all` builds the library.

EXAMPLES_OUT := build/examples
EXAMPLES_CFLAGS := -std=gnu17 -O2 -g -Wall -Wextra -Werror -Iinclude
EXAMPLES_LINK := -Lbuild/lib -lhunkgc -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: examples hosts test-examples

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

test-examples: examples
	@examples/test.sh $(EXAMPLES_OUT)
