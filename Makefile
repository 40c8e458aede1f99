# A thin front to premake5.lua and tools/. CONTRIBUTING.md and docs/install.md describe the targets and the variables.

CONFIG ?= release
BUILD ?= build
PREMAKE = $(if $(shell command -v premake5),premake5,premake4)
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
OUTPUT := $(abspath $(BUILD)/$(CONFIG))
PREFIX ?= /usr/local
LIBDIR = $(PREFIX)/lib

ifeq ($(filter $(CONFIG),release debug sanitize tsan),)
  $(error CONFIG must be release, debug, sanitize or tsan, got '$(CONFIG)')
endif

# A CFLAGS given on the command line must add to Premake's flags, not replace them.
MAKEOVERRIDES :=
MAKEFLAGS += --no-print-directory

.PHONY: all types install install-rock uninstall demo test test-install test-models differential fuzz docs bench lint clean FORCE

all: $(BUILD)/Makefile
	@$(MAKE) $(JOBS) -C $(BUILD) config=$(CONFIG) > $(BUILD)/$(CONFIG).log
	@if grep -q 'Linking perigee' $(BUILD)/$(CONFIG).log; then echo 'Built $(BUILD)/$(CONFIG)/libperigee.so'; fi

types: $(OUTPUT)/types/perigee.lua

install: types
	@tools/install all $(OUTPUT) "$(PREFIX)" "$(LIBDIR)" "$(DESTDIR)"

# For the rockspec.
install-rock:
	@tools/install rock $(OUTPUT) "$(PREFIX)"

uninstall:
	@tools/install none $(OUTPUT) "$(PREFIX)" "$(LIBDIR)" "$(DESTDIR)"

demo:
	@tools/packages build
	@$(MAKE) all
	@tools/with-build $(OUTPUT) bin/perigee examples/nbody.lua

test:
	@tools/packages build test optional bench
	@$(MAKE) all
	@PERIGEE_CACHE_DIR=$(abspath $(BUILD))/cache tools/with-build $(OUTPUT)/test tools/test $(SPECS)

# These need more than the other specs, and are named so that busted leaves them out of those.
test-install:
	@tools/packages ship
	@$(MAKE) types
	@$(MAKE) test SPECS="--pattern=_check spec/install $(SPECS)"

# The examples that load public weights, which this downloads once.
test-models:
	@tools/packages models
	@tools/fetch-models $(BUILD)/models
	@PERIGEE_MODELS=$(abspath $(BUILD))/models $(MAKE) test SPECS="--pattern=_check spec/examples $(SPECS)"

differential: all
	@PERIGEE_CACHE_DIR=$(abspath $(BUILD))/cache tools/with-build $(OUTPUT) tools/python -m tools.differential $(CASES)

fuzz:
	@tools/packages build optional fuzz
	@$(MAKE) all
	@tools/with-build $(OUTPUT) tools/fuzz/run $(BUILD) $(or $(FUZZ_SECONDS),60)

docs:
	@tools/packages build test optional bench ship
	@$(MAKE) types
	@PERIGEE_CACHE_DIR=$(abspath $(BUILD))/cache tools/python -m tools.doc_blocks $(PAGES)

# The peers are those of the Python in use, so this one is not in build/venv.
bench:
	@tools/packages build bench
	@$(MAKE) all
	@set -f; tools/with-build $(OUTPUT) $(or $(PYTHON),python3) -B -m bench $(ROWS) $(OPTIONS)

lint:
	@tools/lint $(CHECKS)

clean:
	rm -rf $(BUILD)

# Rewrites the target only if it does not already hold this text, so that a change of text acts as a time stamp.
remember = @mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

# LuaRocks says gcc where make says cc, which is no reason to build again if they are one program.
COMPILER = $(realpath $(shell command -v $(firstword $(CC)))) $(filter-out $(firstword $(CC)),$(CC))

# Before make 4.4, $(shell) does not see the variables of the command line.
CUDA_HEADERS = $(shell CUDA_HOME='$(CUDA_HOME)' tools/cuda-headers)

$(BUILD)/settings: FORCE
	$(call remember,$(CUDA_HEADERS) $(COMPILER) $(CFLAGS) $(LDFLAGS))

$(BUILD)/inputs: FORCE
	$(call remember,$(sort $(shell find src bench -name '*.c')) $(sort $(shell grep -rl PERI_TEST_HOOKS src)))

# Premake's makefiles notice neither new flags nor a source that has gone.
$(BUILD)/Makefile: premake5.lua $(BUILD)/settings $(BUILD)/inputs
	@command -v $(firstword $(PREMAKE)) > /dev/null || { echo 'Premake is missing: run tools/packages build'; exit 1; }
	@rm -rf $(BUILD)/*/*.so $(BUILD)/*/test/*.so $(if $(filter-out %/inputs,$?),$(BUILD)/obj)
	@PERIGEE_BUILD_DIR=$(BUILD) $(PREMAKE) gmake > $(BUILD)/premake.log || { cat $(BUILD)/premake.log; exit 1; }
	@touch $@

# The core's table of operations gives names too, so the library comes in through its sources.
$(OUTPUT)/types/perigee.lua: $(shell find lua src tools/types -type f) docs/reference.md | all
	@mkdir -p $(@D)
	@LUA_PATH='./?.lua' tools/with-build $(OUTPUT) bin/perigee tools/types/write.lua $(@D)
