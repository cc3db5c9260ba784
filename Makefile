# `make` lays build/ out as an install prefix.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := libhunkgc.so.$(firstword $(subst ., ,$(VERSION)))
CARGO ?= cargo
OBJCOPY ?= objcopy
CARGO_TARGET_DIR ?= target
SOURCES := $(shell find src report-format/src -name '*.rs') Cargo.toml Cargo.lock build.rs cbindgen.toml .cargo/config.toml
SOURCES += link/direct.txt link/order.ld

# The builds for other C libraries change these: the prefix, the folder of Rust's archives, and Rust's target.
OUT := build
ARCHIVES := $(OUT)/link
HOST := $(shell rustc -vV 2>/dev/null | sed -n 's/^host: //p')
TARGET := $(HOST)
CROSS := $(filter-out $(HOST),$(TARGET))
CARGO_FLAGS := --locked $(CROSS:%=--target %)
CARGO_OUT := $(CARGO_TARGET_DIR)$(CROSS:%=/%)

ifneq ($(TARGET),$(filter x86_64-% aarch64-%,$(filter %-linux-gnu %-linux-musl,$(TARGET))))
$(error hunkgc supports only Linux with glibc or musl, on x86-64 and aarch64, but Rust builds for $(TARGET))
endif
LIBC := $(if $(filter %-musl,$(TARGET)),musl,glibc)
include link/$(LIBC).make

# src/os/unwind/lookup.rs says why the unwinder's look-up is replaced.
OWN_UNWINDER := -static-libgcc -Wl,-u,hunkgc_find_object,--defsym=_dl_find_object=hunkgc_find_object
# These calls go to stubs that reach the C library past any wrapper: see src/os/libc/direct.rs.
DIRECT_CALLS := $(foreach name,$(filter-out $(ABSENT),$(file < link/direct.txt)),-Wl,--defsym=$(name)=hunkgc_direct_$(name))
# The library calls its own functions directly, is never unloaded, and brings no shared object but the C library.
SHARED_FLAGS := -shared $(OWN_UNWINDER) $(DIRECT_CALLS) -Wl,-T,link/order.ld,--gc-sections,--as-needed,-Bsymbolic-functions,-O1 \
  -Wl,-z,nodelete,-z,now,-z,relro,-z,noexecstack,-z,defs $(SHARED_EXTRAS)
SYSTEM_LIBS := -lpthread -ldl -lm

.PHONY: all demo lint clean
.DELETE_ON_ERROR:

all: $(OUT)/lib/libhunkgc.so $(OUT)/lib/libhunkgc.a

$(ARCHIVES)/libhunkgc.a: $(SOURCES)
	HUNKGC_HEADER=include/hunkgc.h $(CARGO) rustc --release $(CARGO_FLAGS) --lib --features c-library --crate-type staticlib
	install -D -m 644 $(CARGO_OUT)/release/libhunkgc.a $@

$(OUT)/link/exports.txt: link/exports.txt $(wildcard link/*.make)
	@mkdir -p $(@D)
	@printf '%s\n' $(filter-out $(ABSENT),$(file < $<)) $(ADDED) > $@

# One object that defines only the promised names, since Rust's own would clash with those of any other Rust library.
$(OUT)/lib/libhunkgc.a: $(ARCHIVES)/libhunkgc.a $(OUT)/link/exports.txt
	@mkdir -p $(@D) && rm -f $@
	$(CC) -r -nostdlib -fno-lto -Wl,--force-group-allocation,-u,gc_alloc -o $(OUT)/link/hunkgc.o $< $(STATIC_PARTS)
	$(OBJCOPY) --keep-global-symbols=$(OUT)/link/exports.txt --remove-section='.llvm*' $(STATIC_NAMES) $(OUT)/link/hunkgc.o
	$(AR) rcsD $@ $(OUT)/link/hunkgc.o

$(OUT)/link/exports.map: $(OUT)/link/exports.txt
	{ echo '{ global:'; sed 's/$$/;/' $<; echo 'local: *; };'; } > $@

$(OUT)/lib/libhunkgc.so: $(ARCHIVES)/libhunkgc.a $(OUT)/link/exports.map
	@mkdir -p $(@D)
	$(CC) $(SHARED_FLAGS) $(LDFLAGS) -Wl,-soname,$(SONAME),--version-script=$(OUT)/link/exports.map,-u,gc_alloc \
	  -o $@.$(VERSION) $< $(SYSTEM_LIBS)
	ln -sf libhunkgc.so.$(VERSION) $(OUT)/lib/$(SONAME)
	ln -sf $(SONAME) $@

demo: all build/examples/collect
	@echo '== A stock program on hunkgc'
	LD_PRELOAD=$(CURDIR)/build/lib/libhunkgc.so HUNKGC_OPTIONS=stats=1 $(MAKE) --version
	@echo '== examples/collect.c'
	build/examples/collect

# Formatting and lints, for every crate and every C file.
lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	for features in '' malloc c-library; do \
	  $(CARGO) clippy --locked --lib --no-default-features --features "$$features" -- -D warnings || exit; done
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --no-deps
	git ls-files '*.c' '*.cpp' '*.h' '*.hpp' ':!include/*.h' ':!cli/tests/data' ':!c_tests/linking/release' \
	  | xargs clang-format --dry-run --Werror

clean:
	rm -rf build $(CARGO_TARGET_DIR)

# Each part of the project brings its own rules.
include $(wildcard */*.mk)
