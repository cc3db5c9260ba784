# What the link rules do for musl alone.

# The names of exports.txt and direct.txt that only glibc has.
ABSENT := __libc_% __register_atfork makecontext
# Further exports, and the shared libraries' names for wrappers: see src/ffi/musl.rs.
ADDED := pthread_atfork pthread_create fflush
SHARED_EXTRAS := -Wl,--defsym=pthread_atfork=hunkgc_register_atfork,--defsym=fflush=hunkgc_fflush
# Debian's musl-gcc leaves out the index that the unwinder needs, and the ID by which a report finds debug data.
SHARED_EXTRAS += -Wl,--eh-frame-hdr,--build-id
# The static library has its own unwinder too, since that of Debian's musl-gcc wants a function of glibc's.
STATIC_PARTS = $(shell $(CC) -print-file-name=libgcc_eh.a) -Wl,-u,hunkgc_find_object,--defsym=_dl_find_object=hunkgc_find_object
# A program's own wrappers win. A static program reaches that of fflush by the flag below, which build systems pass on.
STATIC_NAMES := --redefine-sym hunkgc_fflush=__wrap_fflush -G __wrap_fflush -W __wrap_fflush -W pthread_create
export STATIC_FLAGS := --wrap=fflush
