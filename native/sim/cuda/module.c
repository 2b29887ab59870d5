/* Modules and libraries. No code is compiled or run. The arrays that PTX declares `.global` take
 * memory, which no allocating call announces.
 */
#include "driver.h"

#include <stdio.h>

struct module {
    struct object object;
    struct device *device;
    uint64_t bytes;
    char *text; /* NULL for a binary image, which is taken to hold any kernel. */
};

/* Reads `.global .align 4 .b32 name[100];`. */
static uint64_t global_bytes(const char *text) {
    uint64_t bytes = 0;
    for (const char *at = text; (at = strstr(at, ".global ")); at++) {
        unsigned bits;
        unsigned long long count;
        if (sscanf(at, ".global .align %*u .%*1[busf]%u %*[^[;][%llu]", &bits, &count) == 2 ||
            sscanf(at, ".global .%*1[busf]%u %*[^[;][%llu]", &bits, &count) == 2)
            bytes += MIN(count, MAX_BYTES) * MIN(bits / 8, 16);
    }
    return round_up(bytes, GRANULE);
}

/* A library belongs to no context. */
static result load(struct module **out, const char *image, bool library) {
    ENTER();
    struct context *context = NULL;
    result problem = context_current(&context);
    REQUIRE(!problem || library, problem);
    REQUIRE(out && image, INVALID_VALUE);
    bool binary = image[0] == '\x7f' || image[0] == '\x50' || image[0] == '\xb1';
    REQUIRE(binary || strstr(image, ".version"), INVALID_IMAGE);
    uint64_t bytes = binary || problem ? 0 : global_bytes(image);
    REQUIRE(!bytes || card_take(&context->device->card, bytes), OUT_OF_MEMORY);
    *out = object_new(MODULE, sizeof **out, library ? NULL : context);
    (*out)->device = bytes ? context->device : NULL;
    (*out)->bytes = bytes;
    (*out)->text = binary ? NULL : need(strdup(image));
    return SUCCESS;
}

static void unload(struct module *module) {
    EACH(struct function, function, FUNCTION)
        if (function->module == module) object_free(function);
    if (module->device) card_give(&module->device->card, module->bytes);
    free(module->text);
    object_free(module);
}

void modules_drop(struct context *context) {
    EACH(struct module, module, MODULE)
        if (module->object.context == context) unload(module);
}

API(cuModuleLoadData, 2000, , struct module **out, const void *image) {
    return load(out, image, false);
}

API(cuModuleLoadFatBinary, 2000, , struct module **out, const void *image) {
    return load(out, image, false);
}

API(cuModuleLoadDataEx, 2010, , struct module **out, const void *image, UNUSED unsigned count,
    UNUSED void *options, UNUSED void **values) {
    return load(out, image, false);
}

API(cuModuleLoad, 2000, , struct module **out, const char *path) {
    FILE *file = path ? fopen(path, "re") : NULL;
    REQUIRE(file, FILE_NOT_FOUND);
    char *image = NULL;
    size_t size = 0;
    result problem = getdelim(&image, &size, '\0', file) > 0 ? load(out, image, false) : INVALID_IMAGE;
    free(image);
    fclose(file);
    return problem;
}

API(cuLibraryLoadData, 12000, , struct module **out, const void *image, UNUSED void *jit_options,
    UNUSED void **jit_values, UNUSED unsigned jit_count, UNUSED void *options, UNUSED void **values,
    UNUSED unsigned count) {
    return load(out, image, true);
}

API(cuModuleUnload, 2000, , struct module *module) {
    ENTER();
    REQUIRE(IS(module, MODULE), INVALID_HANDLE);
    unload(module);
    return SUCCESS;
}

API(cuLibraryUnload, 12000, , struct module *module) { return cuModuleUnload(module); }

API(cuModuleGetFunction, 2000, , struct function **out, struct module *module, const char *name) {
    ENTER();
    REQUIRE(IS(module, MODULE), INVALID_HANDLE);
    REQUIRE(out && name, INVALID_VALUE);
    REQUIRE(!module->text || strstr(module->text, name), NOT_FOUND);
    EACH(struct function, function, FUNCTION) {
        if (function->module != module || strcmp(function->name, name)) continue;
        *out = function;
        return SUCCESS;
    }
    *out = object_new(FUNCTION, sizeof **out, NULL);
    (*out)->module = module;
    (*out)->spins = !strncmp(name, "fracspawner_spin", strlen("fracspawner_spin"));
    snprintf((*out)->name, sizeof (*out)->name, "%s", name);
    return SUCCESS;
}

API(cuLibraryGetKernel, 12000, , struct function **out, struct module *module, const char *name) {
    return cuModuleGetFunction(out, module, name);
}

API(cuKernelGetFunction, 12000, , struct function **out, struct function *kernel) {
    ENTER_CONTEXT();
    REQUIRE(out && IS(kernel, FUNCTION), INVALID_HANDLE);
    *out = kernel;
    return SUCCESS;
}

API(cuFuncLoad, 12040, , struct function *function) {
    ENTER();
    return IS(function, FUNCTION) ? SUCCESS : INVALID_HANDLE;
}

API(cuFuncSetAttribute, 9000, , struct function *function, UNUSED int attribute, UNUSED int value) {
    return cuFuncLoad(function);
}

API(cuFuncGetAttribute, 2020, , int *out, int attribute, struct function *function) {
    enum { MAX_THREADS = 0, REGISTERS = 4 };
    REQUIRE(out, INVALID_VALUE);
    *out = attribute == MAX_THREADS ? 1024 : attribute == REGISTERS ? 16 : 0;
    return cuFuncLoad(function);
}

/* Only the spin kernel's parameter is known. */
API(cuFuncGetParamInfo, 12040, , struct function *function, size_t index, size_t *offset,
    size_t *size) {
    ENTER();
    REQUIRE(IS(function, FUNCTION), INVALID_HANDLE);
    REQUIRE(function->spins && index == 0 && offset, INVALID_VALUE);
    *offset = 0;
    if (size) *size = sizeof(uint64_t);
    return SUCCESS;
}

API(cuModuleGetLoadingMode, 11070, , int *out) {
    enum { EAGER = 1, LAZY };
    const char *mode = getenv("CUDA_MODULE_LOADING");
    REQUIRE(out, INVALID_VALUE);
    *out = mode && !strcmp(mode, "EAGER") ? EAGER : LAZY;
    return SUCCESS;
}
