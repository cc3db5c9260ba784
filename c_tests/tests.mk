# The test targets, and the rules that build test programs. c_tests/README.md describes the suite.

CARGO_TEST ?= cargo test --locked --workspace --exclude hunkgc-fuzz
TEST_PREFIX ?= build
TEST_INCLUDE ?= include
export TEST_PREFIX TEST_INCLUDE

.PHONY: test test-c test-checked test-pauses test-pauses-kernel test-pauses-barrier test-programs

test: all
	@c_tests/run --rust '$(CARGO_TEST)'

test-c: all
	@c_tests/run '$(ONLY)'

# These run again with every collection in slices, which the checked build compares with a second marking.
IN_SLICES ?= collector/(threads_|weak_|finalizers_|types_|roots_|garbage|fork)|hardening/soak
WITHOUT_LIBGC := ^(collector|hardening|leaks|linking|malloc|misuse)/

# The project's own rules link the checked library and run the tests, in a tree of links with a build folder of its own.
test-checked: build/bin/hunkgc
	$(CARGO) rustc --profile checked --locked --lib --features c-library,checked --crate-type staticlib
	install -C -D -m 644 $(CARGO_TARGET_DIR)/checked/libhunkgc.a build/checked/build/link/libhunkgc.a
	install -C -D build/bin/hunkgc build/checked/build/bin/hunkgc
	ln -sft build/checked $(addprefix ../../,Makefile Cargo.toml c_tests cli include link packaging report-format src)
	cd build/checked && rm -rf build/lib && $(MAKE) -s -o build/link/libhunkgc.a build/lib/libhunkgc.so build/lib/libhunkgc.a \
	  build/lib/hunkgc-children/libhunkgc.so
	@cd build/checked && MARKERS=2 TEST_SLOWNESS=3 c_tests/run --sources '$(or $(ONLY),$(WITHOUT_LIBGC))'
	@cd build/checked && MARKERS=2 TEST_SLOWNESS=3 TEST_OPTIONS=pause=60us c_tests/run --sources '$(IN_SLICES)'

# The collector's tests in each mode of short pauses. Those for the barrier are built again, in a folder of their own.
WITH_BARRIER := build/barrier
RUN_IN_SLICES = MARKERS="$${MARKERS:-1 2}" TEST_SLOWNESS=3 TEST_OPTIONS=pause=60us \
  c_tests/run '^collector/.*($(or $(ONLY),.))'

test-pauses: test-pauses-kernel test-pauses-barrier

test-pauses-kernel: all
	@$(RUN_IN_SLICES)

test-pauses-barrier: all
	@mkdir -p $(WITH_BARRIER) && ln -sft $(WITH_BARRIER) ../bin ../lib
	@TEST_PREFIX=$(WITH_BARRIER) TEST_SKIPPED=$$(cat c_tests/support/barrier/left_out.txt) NO_SKIPS= $(RUN_IN_SLICES)

test-programs: all
	@c_tests/run --programs '$(ONLY)'

# The runner asks for the programs below by name, so that one which does not build is one failed test.

TEST_OUT := $(TEST_PREFIX)/tests
TEST_LIB := $(abspath $(TEST_PREFIX)/lib)
TEST_LINKED := -L$(TEST_LIB) -Wl,-rpath,$(TEST_LIB) -lhunkgc
TEST_PRELOADED := -include c_tests/support/preloaded.h

# Flags by kind, which is the folder's name. Without -fno-builtin the compiler would answer for malloc.
TEST_FLAGS_malloc := -fno-builtin $(TEST_PRELOADED)
TEST_FLAGS_misuse := -fno-builtin $(TEST_PRELOADED)
TEST_FLAGS_collector := $(TEST_LINKED)
TEST_FLAGS_hardening := -fno-builtin $(TEST_LINKED)
TEST_FLAGS_leaks := $(TEST_PRELOADED) -Wl,--as-needed $(TEST_LINKED)
TEST_FLAGS_programs := $(TEST_LINKED)
TEST_FLAGS_libgc := -lgc
TEST_FLAGS_linking := -fno-builtin

$(TEST_OUT)/linking/static_%: TEST_FLAGS_linking += $(TEST_LIB)/libhunkgc.a -lpthread -ldl -lm
$(patsubst c_tests/%.c,$(TEST_OUT)/%,$(wildcard c_tests/linking/static_*.c)): $(TEST_LIB)/libhunkgc.a

# -Wp hands the sanitizer's option to the compiler proper, so the driver does not link the sanitizer's runtime.
BARRIER_TESTS := $(patsubst c_tests/%,$(WITH_BARRIER)/tests/%,$(basename $(wildcard c_tests/collector/*)))
$(BARRIER_TESTS): $(WITH_BARRIER)/tests/support/reports.o
$(BARRIER_TESTS): TEST_FLAGS_collector := -Wp,-fsanitize=thread --param=tsan-instrument-func-entry-exit=0 \
  -U_FORTIFY_SOURCE -fno-builtin-memcpy -fno-builtin-memmove $(WITH_BARRIER)/tests/support/reports.o \
  -Wl,--wrap=gc_heap_new,--wrap=memcpy,--wrap=memmove,--wrap=read $(TEST_LINKED)

# $(1) is the compiler and $(2) any further flags. The old program goes first, so that a stale one is never run.
define build_test
@mkdir -p $(@D) && rm -f $@
$(1) -O2 -g -pthread -Wall -Wextra -Werror -Ic_tests/support -I$(TEST_INCLUDE) -MMD -MP -MF $@.d $(2) $< -o $@ \
  $(TEST_FLAGS_$(notdir $(@D))) $(shell sed -n 's|^// flags: ||p' $<) $(TEST_LIBS)
endef

$(WITH_BARRIER)/tests/support/reports.o: c_tests/support/barrier/reports.c c_tests/tests.mk
	$(call build_test,$(CC),-c)

$(TEST_OUT)/%.so: c_tests/%.c c_tests/tests.mk
	$(call build_test,$(CC),-DPLUGIN -shared -fPIC)

$(TEST_OUT)/%.so: c_tests/%.cpp c_tests/tests.mk
	$(call build_test,$(CXX) -std=c++17,-DPLUGIN -shared -fPIC)

$(TEST_OUT)/%-O0: c_tests/%.c c_tests/tests.mk
	$(call build_test,$(CC),-O0)

$(TEST_OUT)/%-O0: c_tests/%.cpp c_tests/tests.mk
	$(call build_test,$(CXX) -std=c++17,-O0)

$(TEST_OUT)/%: c_tests/%.c c_tests/tests.mk
	$(call build_test,$(CC))

$(TEST_OUT)/%: c_tests/%.cpp c_tests/tests.mk
	$(call build_test,$(CXX) -std=c++17)

-include $(wildcard $(TEST_OUT)/*/*.d)
