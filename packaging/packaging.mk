# Installing, the tarball, the Debian package, and the library without the gc_ names. docs/install.md describes them.

PREFIX ?= /usr/local
DIST := hunkgc-$(VERSION)-$(shell rustc -vV 2>/dev/null | sed -n 's/^host: //p')
MALLOC_SONAME := $(SONAME:libhunkgc.%=libhunkgc-malloc.%)

.PHONY: installable install dist deb test-install test-rust test-aarch64

all: build/lib/libhunkgc-malloc.so

build/link/malloc.map: build/link/exports.map
	grep -v '^gc_' $< > $@

build/lib/libhunkgc-malloc.so: build/link/libhunkgc.a build/link/malloc.map
	@mkdir -p $(@D)
	$(CC) $(SHARED_FLAGS) $(LDFLAGS) -Wl,-soname,$(MALLOC_SONAME),--version-script=build/link/malloc.map,-u,malloc \
	  -o $@.$(VERSION) $< $(SYSTEM_LIBS)
	ln -sf libhunkgc-malloc.so.$(VERSION) build/lib/$(MALLOC_SONAME)
	ln -sf $(MALLOC_SONAME) $@

build/share: build/bin/hunkgc
	rm -rf $@
	$< manuals $@

installable: all build/bin/hunkgc build/share

install: installable
	packaging/install.sh '$(VERSION)' '$(DESTDIR)$(PREFIX)'

dist: installable
	rm -rf build/dist
	packaging/install.sh '$(VERSION)' build/dist/$(DIST)
	tar -C build/dist --sort=name --owner=0 --group=0 --numeric-owner -czf build/$(DIST).tar.gz $(DIST)

deb: installable
	packaging/deb.sh '$(VERSION)'

test-install: installable
	@packaging/tests/install.sh '$(VERSION)' build/$(DIST).tar.gz

test-rust: all
	@packaging/tests/rust.sh

test-aarch64:
	@packaging/tests/aarch64.sh '$(ONLY)'
