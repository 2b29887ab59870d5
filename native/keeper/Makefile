CFLAGS ?= -O2 -g
OUT ?= ../../fracspawner/_native
KEEPER := $(OUT)/keeper
SOURCES := keeper.c family.c

$(KEEPER): $(SOURCES) family.h Makefile
	@mkdir -p $(OUT)
	$(CC) -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Wconversion $(CPPFLAGS) $(CFLAGS) \
		-o $@.$$$$ $(SOURCES) $(LDFLAGS) -ldl && mv -f $@.$$$$ $@

.PHONY: clean
clean:
	rm -f $(KEEPER)
