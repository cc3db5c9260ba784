#!/bin/sh
# install.sh VERSION FOLDER [BUILT]: copies what `make installable` built. No file names FOLDER, so the tree can be moved.
# STATIC_FLAGS is what the linker needs for the static library, beside the usual.
set -eu
version=$1 to=$2 built=${3:-build}
umask 022

# put MODE FOLDER FILE...: replaces files and does not overwrite them, so that running programs keep the old ones.
put() {
  mode=$1 folder=$to/$2
  shift 2
  mkdir -p "$folder"
  install -m "$mode" "$@" "$folder"
}

# fill FOLDER TEMPLATE
fill() {
  mkdir -p "$to/$1"
  sed "s/@VERSION@/$version/; s/@MAJOR@/${version%%.*}/; s/@STATIC_FLAGS@/${STATIC_FLAGS:+,$STATIC_FLAGS}/" \
    "packaging/$2.in" >"$to/$1/${2##*/}"
}

put 755 bin "$built"/bin/hunkgc
put 644 include include/hunkgc.h include/hunkgc.hpp include/hunkgc_inline.h
put 644 lib "$built"/lib/libhunkgc.a
# There is none for musl.
[ ! -d "$built/lib/hunkgc" ] || put 755 lib/hunkgc "$built"/lib/hunkgc/libgc.so.1
put 755 lib/hunkgc-children "$built"/lib/hunkgc-children/*.so
for library in libhunkgc.so libhunkgc-malloc.so; do
  put 755 lib "$built/lib/$library.$version"
  ln -sf "$library.$version" "$to/lib/$library.${version%%.*}"
  ln -sf "$library.${version%%.*}" "$to/lib/$library"
done

fill lib/pkgconfig hunkgc.pc
fill lib/cmake/hunkgc hunkgc-config.cmake
fill lib/cmake/hunkgc hunkgc-config-version.cmake

fill share/man/man3 hunkgc.3
for folder in man/man1 bash-completion/completions zsh/site-functions fish/vendor_completions.d; do
  put 644 "share/$folder" "$built/share/$folder"/*
done
put 644 share/doc/hunkgc LICENSE-APACHE LICENSE-MIT docs/*.md
put 644 share/doc/hunkgc/images docs/images/*
