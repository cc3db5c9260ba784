# `make test-libcs` runs the tests that touch the C library on other releases of glibc and on musl: see c_tests/README.md.

.PHONY: test-libcs
test-libcs: all
	@c_tests/libcs/run '$(ONLY)'
