# Benchmarks; see bench/README.md. Included by the top Makefile, whose `all` builds the library.
#
#   make bench [BENCH="SUITE... OPTION..."]    BENCH=--help lists both
#   make instruction-counts [UPDATE=1]

BENCH_OUT := build/bench
BENCH_SOURCES := bench/workloads
BENCH_HEADERS := $(wildcard $(BENCH_SOURCES)/*.h $(BENCH_SOURCES)/*/*.h) include/hunkgc_inline.h
BENCH_HARNESS := $(CARGO_TARGET_DIR)/tool/hunkgc-bench

# Without the -fno-builtin flags the compiler removes the very calls that are measured.
BENCH_CFLAGS := -O2 -g -Wall -Wextra -Werror -pthread \
  -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-realloc -fno-builtin-free \
  -fno-builtin-aligned_alloc -fno-builtin-posix_memalign
BENCH_LINK_HUNKGC := -Iinclude -Lbuild/lib -Wl,--no-as-needed -lhunkgc -Wl,-rpath,'$$ORIGIN/../../../lib'

# $(call bench_programs,FLAVOUR,PATTERN): the programs that the sources matching PATTERN give in that flavour.
bench_programs = $(patsubst $(BENCH_SOURCES)/%,$(BENCH_OUT)/$(1)/%, \
  $(basename $(wildcard $(BENCH_SOURCES)/$(2).c $(BENCH_SOURCES)/$(2).cpp)))
bench_collector = $(filter-out %/fragment,$(call bench_programs,$(1),collector/*))

# What each suite runs. Only the suites that BENCH names are built.
BENCH_SUITES := malloc musl untuned embedding wren rust startup leaks profile collector pauses finalizers stacks libgc heaps scaling footprint
BENCH_NEEDS_malloc := $(call bench_programs,plain,malloc/*)
BENCH_NEEDS_musl := bench-musl $(call bench_programs,musl,malloc/*) $(addprefix $(BENCH_OUT)/musl/,serves_malloc libmimalloc.so)
BENCH_NEEDS_embedding := $(BENCH_OUT)/plain/embedding/lua $(BENCH_OUT)/hunkgc/embedding/lua
$(BENCH_NEEDS_embedding): private BENCH_CFLAGS += -Wl,--no-as-needed $(shell pkg-config --silence-errors --cflags --libs lua5.4)
BENCH_NEEDS_wren := wren $(BENCH_OUT)/wren/copied
BENCH_NEEDS_untuned := $(BENCH_OUT)/plain/untuned/containers
BENCH_NEEDS_rust := bench-rust
BENCH_NEEDS_leaks := $(BENCH_OUT)/plain/leaks/check $(BENCH_OUT)/plain/leaks/growth
BENCH_NEEDS_collector := $(foreach suffix,% %-inline,$(patsubst %,$(suffix),$(call bench_collector,hunkgc))) \
  $(call bench_collector,boehm)
BENCH_NEEDS_pauses := $(call bench_programs,hunkgc,pauses/*) $(call bench_programs,boehm,pauses/*) \
  $(addsuffix -barrier,$(call bench_programs,hunkgc,pauses/*))
BENCH_NEEDS_finalizers := $(BENCH_OUT)/hunkgc/finalizers/attached $(BENCH_OUT)/boehm/finalizers/attached
BENCH_NEEDS_stacks := $(BENCH_OUT)/hunkgc/stacks/costly
BENCH_NEEDS_libgc := $(BENCH_OUT)/boehm/libgc/debug $(if $(shell command -v crystal),$(BENCH_OUT)/boehm/libgc/fibers)
BENCH_NEEDS_heaps := $(call bench_programs,hunkgc,heaps/*) $(BENCH_OUT)/plain/heaps/road \
  $(BENCH_OUT)/hunkgc/collector/fragment $(BENCH_OUT)/boehm/collector/fragment
BENCH_NEEDS_scaling := $(BENCH_OUT)/plain/scaling/replace $(BENCH_OUT)/hunkgc/scaling/mark \
  $(BENCH_OUT)/boehm/scaling/mark
BENCH_NEEDS_footprint := $(addprefix $(BENCH_OUT)/plain/footprint/,burst idle_threads prefork watch compiled.ii)
BENCH_CHOSEN := $(or $(filter $(BENCH_SUITES),$(BENCH)),$(BENCH_SUITES))

.PHONY: bench bench-harness bench-peers bench-musl bench-rust instruction-counts

bench: all bench-harness bench-peers $(BENCH_OUT)/plain/serves_malloc \
    $(foreach suite,$(BENCH_CHOSEN),$(BENCH_NEEDS_$(suite)))
	@$(BENCH_HARNESS) $(BENCH)

instruction-counts: all bench-harness $(call bench_programs,hunkgc,fast_paths/*)
	@$(BENCH_HARNESS) instruction-counts $(if $(filter-out 0,$(UPDATE)),--update)

bench-harness:
	@$(CARGO) build --quiet --locked --profile tool --package hunkgc-bench

bench-musl:
	+@packaging/make-for musl -s build/musl/lib/libhunkgc.so

# An empty RUSTFLAGS hides .cargo/config.toml, which a user's build does not have either.
bench-rust:
	@RUSTFLAGS= $(CARGO) build --quiet --locked --release --manifest-path $(BENCH_SOURCES)/rust/Cargo.toml \
	  --target-dir $(BENCH_OUT)/rust

# Workloads come in four flavours: plain ones and those for musl take their allocator from LD_PRELOAD, the others link a collector.

$(BENCH_OUT)/plain/%: $(BENCH_SOURCES)/%.c $(BENCH_HEADERS)
	@mkdir -p $(@D)
	@$(CC) $(BENCH_CFLAGS) -DPEER_MALLOC $< -o $@ -ldl

$(BENCH_OUT)/musl/%: $(BENCH_SOURCES)/%.c $(BENCH_HEADERS) | bench-musl
	@mkdir -p $(@D)
	@musl-gcc $(BENCH_CFLAGS) -DPEER_MALLOC $< -o $@

$(BENCH_OUT)/plain/%: $(BENCH_SOURCES)/%.cpp
	@mkdir -p $(@D)
	@$(CXX) -std=c++17 $(BENCH_CFLAGS) $< -o $@

$(BENCH_OUT)/plain/%.ii: $(BENCH_SOURCES)/%.cpp
	@mkdir -p $(@D)
	@$(CXX) -E $< -o $@

$(BENCH_OUT)/hunkgc/%: $(BENCH_SOURCES)/%.c $(BENCH_HEADERS) include/hunkgc.h | all
	@mkdir -p $(@D)
	@$(CC) $(BENCH_CFLAGS) $< -o $@ $(BENCH_LINK_HUNKGC)

$(BENCH_OUT)/hunkgc/%-inline: $(BENCH_SOURCES)/%.c $(BENCH_HEADERS) include/hunkgc.h | all
	@mkdir -p $(@D)
	@$(CC) $(BENCH_CFLAGS) -DINLINE_ALLOCATION $< -o $@ $(BENCH_LINK_HUNKGC)

$(BENCH_OUT)/hunkgc/%-barrier: $(BENCH_SOURCES)/%.c $(BENCH_HEADERS) include/hunkgc.h | all
	@mkdir -p $(@D)
	@$(CC) $(BENCH_CFLAGS) -DWRITE_BARRIER $< -o $@ $(BENCH_LINK_HUNKGC)

$(BENCH_OUT)/hunkgc/%: $(BENCH_SOURCES)/%.cpp $(BENCH_HEADERS) | all
	@mkdir -p $(@D)
	@$(CXX) -std=c++17 $(BENCH_CFLAGS) $< -o $@ $(BENCH_LINK_HUNKGC)

$(BENCH_OUT)/boehm/%: $(BENCH_SOURCES)/%.cr
	@mkdir -p $(@D)
	@CRYSTAL_CACHE_DIR=$(CURDIR)/$(BENCH_OUT)/crystal crystal build --release --no-debug $< -o $@

$(BENCH_OUT)/boehm/%: $(BENCH_SOURCES)/%.c $(BENCH_HEADERS)
	@mkdir -p $(@D)
	@$(CC) -E -include gc.h -x c /dev/null >/dev/null 2>&1 || { echo "Boehm is missing: install libgc-dev" >&2; exit 1; }
	@$(CC) $(BENCH_CFLAGS) -DPEER_BOEHM $< -o $@ -lgc

# Wren's own benchmarks, without the line that prints their time: the outputs have to agree.
$(BENCH_OUT)/wren/copied: | wren
	mkdir -p $(@D) && cp $(WREN_OUT)/vendor/wren-sys/wren/test/benchmark/*.wren $(@D)
	sed -i '/elapsed/d' $(@D)/*.wren
	@touch $@

# Debian's mimalloc is old and it has no snmalloc, so these two are built from the sources in their crates.

BENCH_VENDOR := $(BENCH_OUT)/vendor
BENCH_MIMALLOC := $(BENCH_VENDOR)/libmimalloc-sys/mimalloc

bench-peers: $(BENCH_OUT)/peers/libmimalloc.so $(BENCH_OUT)/peers/libsnmallocshim.so

$(BENCH_VENDOR)/fetched: bench/peers/Cargo.toml bench/peers/Cargo.lock
	cargo vendor --quiet --locked --manifest-path $< $(@D) >/dev/null
	@touch $@

# musl-gcc has no headers of the kernel's, so it gets the system's after its own.
$(BENCH_OUT)/peers/libmimalloc.so: private BENCH_CC = $(CC)
$(BENCH_OUT)/musl/libmimalloc.so: private BENCH_CC = musl-gcc -DMI_LIBC_MUSL=1 -idirafter /usr/include \
  -idirafter /usr/include/$(shell $(CC) -dumpmachine)
$(BENCH_OUT)/musl/libmimalloc.so: | bench-musl
$(BENCH_OUT)/peers/libmimalloc.so $(BENCH_OUT)/musl/libmimalloc.so: $(BENCH_VENDOR)/fetched
	@mkdir -p $(@D)
	$(BENCH_CC) -O3 -DNDEBUG -fPIC -shared -fvisibility=hidden -ftls-model=initial-exec -fno-builtin-malloc \
	  -DMI_BUILD_RELEASE -DMI_MALLOC_OVERRIDE -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT \
	  -I$(BENCH_MIMALLOC)/include $(BENCH_MIMALLOC)/src/static.c -o $@ -pthread

$(BENCH_OUT)/peers/libsnmallocshim.so: $(BENCH_VENDOR)/fetched
	@command -v cmake >/dev/null || { echo "snmalloc cannot be built: install cmake" >&2; exit 1; }
	@mkdir -p $(@D)
	cmake -S $(BENCH_VENDOR)/snmalloc-sys/upstream -B $(BENCH_OUT)/snmalloc -DCMAKE_BUILD_TYPE=Release \
	  -DSNMALLOC_BUILD_TESTING=OFF >/dev/null
	cmake --build $(BENCH_OUT)/snmalloc --target snmallocshim >/dev/null
	cp $(BENCH_OUT)/snmalloc/libsnmallocshim.so $@
