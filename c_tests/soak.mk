# `make soak SOAK_SECONDS=1200` runs c_tests/hardening/soak.c for that long. The seed fixes each thread's choices.

SOAK_SECONDS ?= 60
SOAK_SEED ?= $(shell date +%s)
SOAK := build/tests/hardening/soak

.PHONY: soak
soak: all
	@$(MAKE) -s $(SOAK) $(SOAK).so
	SOAK_SECONDS=$(SOAK_SECONDS) SOAK_SEED=$(SOAK_SEED) $(SOAK) $(SOAK).so
