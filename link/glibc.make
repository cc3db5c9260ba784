# What the link rules do for glibc alone. musl.make says what each variable means.

SHARED_EXTRAS := -Wl,--defsym=__register_atfork=hunkgc_register_atfork
