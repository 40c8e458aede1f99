# `make run` builds the host and runs script.lua. It uses this checkout if that is built, and else the Perigee that
# pkg-config finds; CHECKOUT= asks for that one. The CUDA runtime is used if it is in CUDA_HOME.

CHECKOUT ?= $(if $(wildcard ../../build/release/libperigee.so),$(abspath ../..))
LIBRARY ?= $(CHECKOUT)/build/release
CUDA_HOME ?= /usr/local/cuda
HOST ?= ./host

ifneq ($(CHECKOUT),)
  PERIGEE_FLAGS = -I$(CHECKOUT)/src -L$(LIBRARY) -lperigee -Wl,-rpath,$(LIBRARY)
  MODULES = $(CHECKOUT)/lua
else
  PERIGEE_FLAGS = $(shell pkg-config --cflags --libs perigee) -Wl,-rpath,$(shell pkg-config --variable=libdir perigee)
  MODULES = $(shell pkg-config --variable=luadir perigee)
endif
LUAJIT_FLAGS ?= $(shell pkg-config --cflags --libs luajit 2> /dev/null || echo -I/usr/include/luajit-2.1 -lluajit-5.1)
ifneq ($(wildcard $(CUDA_HOME)/lib64/libcudart.so),)
  CUDA_FLAGS = -DWITH_CUDA -isystem $(CUDA_HOME)/include -L$(CUDA_HOME)/lib64 -lcudart -Wl,-rpath,$(CUDA_HOME)/lib64
endif

.PHONY: run

$(HOST): host.c buffer.c buffer.h
	@[ -n '$(MODULES)' ] || { echo 'Perigee was not found: build the checkout, or install it and pkg-config' >&2; exit 1; }
	@$(CC) $(CFLAGS) $(LUAJIT_FLAGS) -E -include lauxlib.h -x c /dev/null > /dev/null 2>&1 || \
	  { echo "LuaJIT's headers are missing: install libluajit-5.1-dev, or set LUAJIT_FLAGS" >&2; exit 1; }
	$(CC) -std=c99 -Wall -Wextra $(CFLAGS) host.c buffer.c -o $@ $(PERIGEE_FLAGS) $(LUAJIT_FLAGS) $(CUDA_FLAGS)

run: $(HOST)
	LUA_PATH='$(MODULES)/?.lua;$(MODULES)/?/init.lua;;' $(HOST) script.lua
