# Boehm's interface; see docs/boehm.md. Included by the top Makefile; paths are from the project's root.

LIBGC := $(OUT)/lib/hunkgc/libgc.so.1

all: $(if $(filter glibc,$(LIBC)),$(LIBGC))

$(ARCHIVES)/libgc.a: $(SOURCES) libgc/Cargo.toml $(wildcard libgc/src/*.rs libgc/src/*/*.rs)
	$(CARGO) rustc --release --locked --package hunkgc-libgc --crate-type staticlib
	install -D -m 644 $(CARGO_TARGET_DIR)/release/libhunkgc_libgc.a $@

$(OUT)/link/libgc-printf.o: libgc/src/printf.c
	@mkdir -p $(@D)
	$(CC) -O2 -fPIC -Wall -Wextra -Werror -fno-stack-protector -U_FORTIFY_SOURCE -c -o $@ $<

# Only functions are bound within the library: a program may hold the one true copy of a variable.
$(LIBGC): $(ARCHIVES)/libgc.a $(OUT)/link/libgc-printf.o libgc/exports.map
	@mkdir -p $(@D)
	$(CC) -shared $(OWN_UNWINDER) $(DIRECT_CALLS) -Wl,--gc-sections,--as-needed,-Bsymbolic-functions,-O1 \
	  -Wl,-z,nodelete,-z,now,-z,relro,-z,noexecstack,-z,defs $(LDFLAGS) \
	  -Wl,-soname,$(@F),--version-script=libgc/exports.map,-u,GC_malloc -o $@ $(OUT)/link/libgc-printf.o $< $(SYSTEM_LIBS)

.PHONY: test-libgc-clients

# The clients that are too large for `make test-programs`. libgc/clients/packages.txt lists their Debian packages.
test-libgc-clients: all
	set -e; export HUNKGC_LIBRARY=$(CURDIR)/build/lib/libhunkgc.so; \
	  for client in nix asymptote crystal; do libgc/clients/$$client; done; \
	  MODULES='ice-9/format srfi/srfi-19' c_tests/programs/libgc_guile
