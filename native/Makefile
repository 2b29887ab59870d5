# Builds the slice libraries, the simulated drivers and the keeper into OUT. Honours CC and CFLAGS.

OUT ?= ../fracspawner/_native
CFLAGS ?= -O2 -g
PYTHON ?= python3
ARCH ?= $(shell uname -m)

CUDA_LIBRARY := $(OUT)/libfracspawner.so
HIP_LIBRARY := $(OUT)/libfracspawner-hip.so
SHARED := $(wildcard children/* interpose/* core/*.h) Makefile
# AMD's launches are not timed, so its library has only the ceiling and the link to the agent.
HIP_CORE := $(patsubst %,core/%.c,budget limits link map overlap slice vram)
PARTS := $(patsubst %/Makefile,%,$(wildcard */Makefile))

REQUIRED := -std=c11 -D_GNU_SOURCE -I. -Wall -Wextra -Wshadow -Wstrict-prototypes \
	-fPIC -fvisibility=hidden -ftls-model=initial-exec -shared
# A hook's address must be this copy's own, even when a slice runs inside another.
LINK := -Wl,-Bsymbolic -Wl,-z,now -Wl,-z,nodelete -Wl,--as-needed -ldl -lpthread

.PHONY: all library cuda-library hip-library portable clean $(PARTS)

all: library $(PARTS)

library: cuda-library hip-library
cuda-library: $(CUDA_LIBRARY)
hip-library: $(HIP_LIBRARY)

$(CUDA_LIBRARY): $(wildcard core/*.c cuda/*)
$(HIP_LIBRARY): $(HIP_CORE) $(wildcard hip/*)
$(HIP_LIBRARY): REQUIRED += -DWITHOUT_ON_DEMAND

# Renamed into place, since running processes may have the old file mapped.
$(CUDA_LIBRARY) $(HIP_LIBRARY): $(SHARED)
	@mkdir -p $(OUT)
	$(CC) $(REQUIRED) -O2 $(CFLAGS) $(sort $(filter %.c,$^)) -o $@.$$$$ $(LDFLAGS) $(LINK) \
		&& mv -f $@.$$$$ $@

$(PARTS):
	$(MAKE) -C $@ $(if $(filter file,$(origin OUT)),,OUT=$(abspath $(OUT)))

# For images: runs on any glibc from 2.17 on. Needs `pip install ziglang`. ARCH may be aarch64.
portable:
	$(MAKE) -B library CC="$(PYTHON) -m ziglang cc -target $(ARCH)-linux-gnu.2.17" \
		CFLAGS="$(filter-out -g,$(CFLAGS)) -s"

clean:
	rm -f $(CUDA_LIBRARY) $(HIP_LIBRARY)
