# Installing, the tarballs, the Debian package, and the library without the gc_ names. docs/install.md describes them.

PREFIX ?= /usr/local
DIST := hunkgc-$(VERSION)-$(TARGET)$(DIST_SUFFIX)
MALLOC_SONAME := $(SONAME:libhunkgc.%=libhunkgc-malloc.%)

.PHONY: installable install dist dist-portable dist-musl deb test-install test-musl test-rust test-aarch64

all: $(OUT)/lib/libhunkgc-malloc.so

$(OUT)/link/malloc.map: $(OUT)/link/exports.map
	grep -v '^gc_' $< > $@

$(OUT)/lib/libhunkgc-malloc.so: $(ARCHIVES)/libhunkgc.a $(OUT)/link/malloc.map
	@mkdir -p $(@D)
	$(CC) $(SHARED_FLAGS) $(LDFLAGS) -Wl,-soname,$(MALLOC_SONAME),--version-script=$(OUT)/link/malloc.map,-u,malloc \
	  -o $@.$(VERSION) $< $(SYSTEM_LIBS)
	ln -sf libhunkgc-malloc.so.$(VERSION) $(OUT)/lib/$(MALLOC_SONAME)
	ln -sf $(MALLOC_SONAME) $@

$(OUT)/share: $(OUT)/bin/hunkgc
	rm -rf $@
	$< manuals $@

installable: all $(OUT)/bin/hunkgc $(OUT)/share

install: installable
	packaging/install.sh '$(VERSION)' '$(DESTDIR)$(PREFIX)' $(OUT)

dist: installable
	rm -rf $(OUT)/dist
	packaging/install.sh '$(VERSION)' $(OUT)/dist/$(DIST) $(OUT)
	tar -C $(OUT)/dist --sort=name --owner=0 --group=0 --numeric-owner -czf build/$(DIST).tar.gz $(DIST)

# Rust's archives serve any glibc, so this only links them again.
dist-portable: all
	+packaging/make-for portable dist

dist-musl:
	+packaging/make-for musl dist

deb: installable
	packaging/deb.sh '$(VERSION)'

test-install: installable
	@packaging/tests/install.sh '$(VERSION)' build/$(DIST).tar.gz

test-musl: dist-musl
	@packaging/tests/musl.sh build/hunkgc-$(VERSION)-$(shell uname -m)-unknown-linux-musl.tar.gz

test-rust: all
	@packaging/tests/rust.sh $(ONLY)

test-aarch64:
	@packaging/tests/aarch64.sh '$(ONLY)'
