# Builds the slice library, the simulated driver and the keeper into OUT. Honours CC and CFLAGS.

OUT ?= ../fracspawner/_native
CFLAGS ?= -O2 -g
PYTHON ?= python3
ARCH ?= $(shell uname -m)

LIBRARY := $(OUT)/libfracspawner.so
SOURCES := $(wildcard children/*.c core/*.c cuda/*.c)
HEADERS := $(wildcard children/*.h core/*.h cuda/*.h cuda/*.def)
PARTS := $(patsubst %/Makefile,%,$(wildcard */Makefile))

REQUIRED := -std=c11 -D_GNU_SOURCE -I. -Wall -Wextra -Wshadow -Wstrict-prototypes \
	-fPIC -fvisibility=hidden -ftls-model=initial-exec -shared
# A hook's address must be this copy's own, even when a slice runs inside another.
LINK := -Wl,-Bsymbolic -Wl,-z,now -Wl,-z,nodelete -Wl,--as-needed -ldl -lpthread

.PHONY: all library portable clean $(PARTS)

all: library $(PARTS)

library: $(LIBRARY)

# Renamed into place, since running processes may have the old file mapped.
$(LIBRARY): $(SOURCES) $(HEADERS) Makefile
	@mkdir -p $(OUT)
	$(CC) $(REQUIRED) -O2 $(CFLAGS) $(SOURCES) -o $@.$$$$ $(LDFLAGS) $(LINK) && mv -f $@.$$$$ $@

$(PARTS):
	$(MAKE) -C $@ $(if $(filter file,$(origin OUT)),,OUT=$(abspath $(OUT)))

# For images: runs on any glibc from 2.17 on. Needs `pip install ziglang`. ARCH may be aarch64.
portable:
	$(MAKE) -B library CC="$(PYTHON) -m ziglang cc -target $(ARCH)-linux-gnu.2.17" \
		CFLAGS="$(filter-out -g,$(CFLAGS)) -s"

clean:
	rm -rf $(LIBRARY)
