/* A module's variables, where XLA puts a program's constants.
 *
 * Binary images are not read and no kernel reads a variable, so every name gives the same large
 * place, which takes nothing from the card.
 */
#include "driver.h"

API(cuModuleGetGlobal, 3020, _v2, address *out, size_t *bytes, struct module *module,
    const char *name) {
    static struct block *place;
    ENTER_CONTEXT();
    REQUIRE(module && ((struct object *)module)->kind == MODULE, INVALID_HANDLE);
    REQUIRE(name, INVALID_VALUE);
    if (!place) place = block_new(IMPORTED, 1024 * MIB, context->device);
    REQUIRE(place, OUT_OF_MEMORY);
    if (out) *out = place->start;
    if (bytes) *bytes = place->bytes;
    return SUCCESS;
}
