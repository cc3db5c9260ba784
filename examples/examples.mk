# The examples. Included by the top Makefile, whose `all` builds the library.

EXAMPLES_OUT := build/examples
EXAMPLES_CFLAGS := -std=gnu17 -O2 -g -Wall -Wextra -Werror -Iinclude
EXAMPLES_LINK := -Lbuild/lib -lhunkgc -Wl,-rpath,'$$ORIGIN/../lib'

.PHONY: examples test-examples

examples: $(EXAMPLES_OUT)/collect $(EXAMPLES_OUT)/lisp

$(EXAMPLES_OUT)/collect: examples/collect.c include/hunkgc.h | all
	@mkdir -p $(@D)
	$(CC) $(EXAMPLES_CFLAGS) $< -o $@ $(EXAMPLES_LINK)

$(EXAMPLES_OUT)/lisp: $(wildcard examples/lisp/*.[ch]) include/hunkgc.h | all
	@mkdir -p $(@D)
	$(CC) $(EXAMPLES_CFLAGS) $(filter %.c,$^) -o $@ $(EXAMPLES_LINK)

test-examples: examples
	@examples/test.sh $(EXAMPLES_OUT)
