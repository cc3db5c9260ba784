# `make test-libcs` runs the tests that touch the C library on other releases of it: see c_tests/README.md.

.PHONY: test-libcs
test-libcs: all
	@c_tests/libcs/run '$(ONLY)'
