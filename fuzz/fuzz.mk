# `make fuzz` runs each target for FUZZ_SECONDS. It needs cargo-fuzz, and works with stable Rust.

FUZZ_SECONDS ?= 60
FUZZ_TARGETS := heap options profiles reports suppressions
FUZZ_SEEDS_options := fuzz/seeds/options
FUZZ_SEEDS_profiles := report-format/tests/profiles
FUZZ_SEEDS_reports := cli/tests/data
FUZZ_SEEDS_suppressions := fuzz/seeds/suppressions

.PHONY: fuzz
fuzz: $(FUZZ_TARGETS:%=fuzz-%)

# A failing input is saved in fuzz/artifacts. `cargo fuzz run --sanitizer none TARGET FILE` shows its message.
fuzz-%:
	mkdir -p fuzz/corpus/$*
	CARGO_PROFILE_RELEASE_LTO=false $(CARGO) fuzz run --sanitizer none --codegen-units 16 $* fuzz/corpus/$* $(FUZZ_SEEDS_$*) -- \
	  -max_total_time=$(FUZZ_SECONDS) -len_control=0 -timeout=20 -close_fd_mask=2 \
	  -verbosity=0 -print_funcs=0 -print_final_stats=1
