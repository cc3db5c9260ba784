#!/bin/sh
# deb.sh VERSION: packs what `make installable` built as build/hunkgc_VERSION_ARCH.deb, which installs under /usr.
set -eu
version=$1 tree=build/deb
umask 022
command -v dpkg-deb >/dev/null || { echo "make deb needs dpkg-deb: install dpkg" >&2; exit 1; }
architecture=$(dpkg --print-architecture)

rm -rf $tree
packaging/install.sh "$version" $tree/usr
mv $tree/usr/share/zsh/site-functions $tree/usr/share/zsh/vendor-completions
gzip -9n $tree/usr/share/man/*/*
cat LICENSE-MIT >$tree/usr/share/doc/hunkgc/copyright
printf '\nYou may use the Apache License 2.0 instead: see LICENSE-APACHE.\n' >>$tree/usr/share/doc/hunkgc/copyright

# A weak need does not keep a file from loading, but dpkg-shlibdeps would count it.
glibc=$(readelf -V $tree/usr/bin/hunkgc $tree/usr/lib/*.so $tree/usr/lib/*/*.so* |
  sed -n 's/.*Name: GLIBC_\([0-9.]*\) *Flags: none.*/\1/p' | sort -V | tail -n 1)

install -d $tree/DEBIAN
echo 'activate-noawait ldconfig' >$tree/DEBIAN/triggers
(cd $tree && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
cat >$tree/DEBIAN/control <<END
Package: hunkgc
Version: $version
Architecture: $architecture
Maintainer: The hunkgc authors
Installed-Size: $(du -sk $tree/usr | cut -f 1)
Depends: libc6 (>= ${glibc:?}), libgcc-s1
Section: libs
Priority: optional
Description: checked malloc, leak checker and compacting collector
 The libraries, their headers, and the hunkgc command. Installing it changes
 no program: one uses hunkgc only if it links or preloads the library.
END
dpkg-deb --root-owner-group -Zgzip --build $tree "build/hunkgc_${version}_$architecture.deb"
