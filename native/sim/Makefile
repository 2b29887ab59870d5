# The simulated drivers. Honours CC, CFLAGS, LDFLAGS and OUT (the libraries go in OUT/sim).
OUT ?= ../../fracspawner/_native
CFLAGS ?= -O2 -g

SHARED = card.c schedule.c
CUDA = $(wildcard cuda/*.c)
HEADERS = card.h cuda/driver.h
# Like the real driver, these never call their own entry points through a preloaded library.
FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden -shared -pthread \
	-Wl,-Bsymbolic -Wl,-z,nodelete

all: $(OUT)/sim/libcuda.so.1 $(OUT)/sim/libnvidia-ml.so.1 $(OUT)/sim/libsimcontrol.so \
	$(OUT)/sim/libdrm_amdgpu.so.1 $(OUT)/sim/runtime

$(OUT)/sim/libcuda.so.1: $(CUDA)
$(OUT)/sim/libnvidia-ml.so.1: nvml.c
$(OUT)/sim/libsimcontrol.so: control.c
$(OUT)/sim/libdrm_amdgpu.so.1: $(wildcard kfd/*) ../hip/kfd.h

$(OUT)/sim/lib%: $(SHARED) $(HEADERS) Makefile
	@mkdir -p $(@D)
	$(CC) $(FLAGS) $(CFLAGS) $(LDFLAGS) -Wl,-soname,$(@F) -o $@.$$$$ $(filter %.c,$^) -ldl \
		&& mv $@.$$$$ $@

# These are compiled later, against the headers that come with a framework.
$(OUT)/sim/runtime: $(shell find runtime)
	@mkdir -p $(@D)
	rm -rf $@ && cp -R runtime $@

clean:
	rm -rf $(OUT)/sim

.PHONY: all clean
