# `make soak SOAK_SECONDS=1200` runs c_tests/hardening/soak.c for that long. The seed fixes each thread's choices.
# SOAK_MODE is slices or barrier, for collections with a pause target.

SOAK_SECONDS ?= 60
SOAK_SEED ?= $(shell date +%s)
SOAK_slices := HUNKGC_OPTIONS=$$HUNKGC_OPTIONS:pause=200us SOAK_CALM=1
SOAK_barrier := $(SOAK_slices) SOAK_BARRIER=1
SOAK := build/tests/hardening/soak

.PHONY: soak
soak: all
	@$(MAKE) -s $(SOAK) $(SOAK).so
	$(SOAK_$(SOAK_MODE)) SOAK_SECONDS=$(SOAK_SECONDS) SOAK_SEED=$(SOAK_SEED) $(SOAK) $(SOAK).so
