# A thin front to premake5.lua. `make` builds; CONFIG is release, debug, sanitize or tsan.

CONFIG ?= release
BUILD ?= build
CUDA_HOME ?= /usr/local/cuda
CUDA_INCLUDE := $(patsubst %/cuda.h,%,$(wildcard $(CUDA_HOME)/include/cuda.h))
PREMAKE := $(if $(shell command -v premake5),premake5,premake4 --file=premake5.lua)

SOURCES := $(sort $(shell find src -name '*.c'))
KERNELS := $(sort $(shell find kernels -type f))
FFI_HEADERS := src/perigee.h $(sort $(wildcard src/*/binding.h))

.PHONY: all clean FORCE

all: $(BUILD)/Makefile $(BUILD)/embedded.c
	@$(MAKE) --no-print-directory -C $(BUILD) config=$(CONFIG)

# Rewritten only when a file comes or goes, which no time stamp would show.
$(BUILD)/inputs: FORCE
	@mkdir -p $(BUILD)
	@echo '$(CUDA_INCLUDE) $(SOURCES) $(KERNELS)' | cmp -s - $@ || echo '$(CUDA_INCLUDE) $(SOURCES) $(KERNELS)' > $@

$(BUILD)/Makefile: premake5.lua $(BUILD)/inputs
	@PERIGEE_BUILD_DIR=$(BUILD) PERIGEE_CUDA_INCLUDE=$(CUDA_INCLUDE) $(PREMAKE) gmake > /dev/null
	@touch $@

$(BUILD)/embedded.c: tools/embed.lua $(KERNELS) $(FFI_HEADERS) $(BUILD)/inputs
	@$(CC) -E -P -DPERI_FFI -Isrc $(addprefix -include ,$(FFI_HEADERS)) -x c /dev/null -o $(BUILD)/cdef.h
	@luajit tools/embed.lua $@ $(BUILD)/cdef.h $(KERNELS)

clean:
	rm -rf $(BUILD)
