/* Modules and libraries. No code is compiled or run. The arrays that PTX declares `.global` take
 * memory, which no allocating call announces: a module's when it is loaded, and a library's when its
 * first kernel is asked for. A kernel's `.local` array is its stack frame.
 */
#include "driver.h"

#include <stdio.h>

struct module {
    struct object object;
    struct device *device; /* NULL until it has taken its memory. */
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

/* Reads `.local .align 8 .b8 name[5136];` in the kernel that begins at `text`. */
static uint64_t frame_bytes(const char *text) {
    const char *local = strstr(text, ".local "), *next_kernel = strstr(text, ".entry ");
    unsigned long long count;
    if (!local || (next_kernel && next_kernel < local)) return 0;
    return sscanf(local, ".local .align %*u .b8 %*[^[;][%llu]", &count) == 1 ? count : 0;
}

static result take_memory(struct module *module) {
    struct context *context;
    if (module->device || !module->bytes || context_current(&context)) return SUCCESS;
    REQUIRE(card_take(&context->device->card, module->bytes), OUT_OF_MEMORY);
    module->device = context->device;
    return SUCCESS;
}

static void unload(struct module *module) {
    EACH(struct function, function, FUNCTION)
        if (function->module == module) object_free(function);
    if (module->device) card_give(&module->device->card, module->bytes);
    free(module->text);
    object_free(module);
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
    struct module *module = object_new(MODULE, sizeof *module, library ? NULL : context);
    module->bytes = binary ? 0 : global_bytes(image);
    module->text = binary ? NULL : need(strdup(image));
    problem = library ? SUCCESS : take_memory(module);
    if (problem)
        unload(module);
    else
        *out = module;
    return problem;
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

#define STARTS_WITH(text, start) (!strncmp(text, start, strlen(start)))

static result find_function(struct function **out, struct module *module, const char *name,
                            bool is_kernel) {
    REQUIRE(IS(module, MODULE), INVALID_HANDLE);
    REQUIRE(out && name, INVALID_VALUE);
    const char *text = module->text ? strstr(module->text, name) : "";
    REQUIRE(text, NOT_FOUND);
    TRY(take_memory(module));
    EACH(struct function, function, FUNCTION) {
        if (function->module != module || function->is_kernel != is_kernel ||
            strcmp(function->name, name))
            continue;
        *out = function;
        return SUCCESS;
    }
    *out = object_new(FUNCTION, sizeof **out, NULL);
    (*out)->module = module;
    (*out)->is_kernel = is_kernel;
    (*out)->frame_bytes = frame_bytes(text);
    (*out)->behaviour = STARTS_WITH(name, "fracspawner_spin")   ? SPINS
                        : STARTS_WITH(name, "fracspawner_wait") ? WAITS_FOR_HOST
                                                                : ORDINARY;
    snprintf((*out)->name, sizeof (*out)->name, "%s", name);
    return SUCCESS;
}

API(cuModuleGetFunction, 2000, , struct function **out, struct module *module, const char *name) {
    ENTER();
    return find_function(out, module, name, false);
}

API(cuLibraryGetKernel, 12000, , struct function **out, struct module *module, const char *name) {
    ENTER();
    return find_function(out, module, name, true);
}

API(cuKernelGetFunction, 12000, , struct function **out, struct function *kernel) {
    ENTER_CONTEXT();
    REQUIRE(out && IS(kernel, FUNCTION), INVALID_HANDLE);
    return find_function(out, kernel->module, kernel->name, false);
}

API(cuFuncLoad, 12040, , struct function *function) {
    ENTER();
    return IS(function, FUNCTION) ? SUCCESS : INVALID_HANDLE;
}

API(cuFuncSetAttribute, 9000, , struct function *function, UNUSED int attribute, UNUSED int value) {
    return cuFuncLoad(function);
}

/* These errors are counted, since compute-sanitizer would report each to the user. */
static result failed_query(result problem) {
    devices[0].card.file->failed_kernel_queries++;
    return problem;
}

/* A cuFunc query refuses a CUkernel, and the other way round. */
#define ENTER_QUERY(function, wants_kernel)                                                        \
    ENTER();                                                                                       \
    REQUIRE(IS(function, FUNCTION), failed_query(INVALID_HANDLE));                                 \
    REQUIRE(function->is_kernel == wants_kernel, failed_query(INVALID_VALUE))

static result read_attribute(int *out, int attribute, struct function *function, bool is_kernel) {
    enum { MAX_THREADS = 0, LOCAL_BYTES = 3, REGISTERS = 4 };
    ENTER_QUERY(function, is_kernel);
    REQUIRE(out, INVALID_VALUE);
    switch (attribute) {
    case MAX_THREADS: *out = 1024; break;
    case LOCAL_BYTES: *out = (int)function->frame_bytes; break;
    case REGISTERS: *out = 16; break;
    default: *out = 0;
    }
    return SUCCESS;
}

/* Only the parameters of the two special kernels are known. */
static size_t parameter_count(const struct function *function) {
    return function->behaviour == SPINS ? 1 : function->behaviour == WAITS_FOR_HOST ? 2 : 0;
}

static result count_parameters(struct function *function, size_t *out, bool is_kernel) {
    REQUIRE(devices[0].spec->cuda_version >= 13020, NOT_SUPPORTED);
    ENTER_QUERY(function, is_kernel);
    return ANSWER(out, parameter_count(function));
}

static result read_parameter_info(struct function *function, size_t index, size_t *offset,
                                  size_t *size, bool is_kernel) {
    ENTER_QUERY(function, is_kernel);
    REQUIRE(index < parameter_count(function) && offset, failed_query(INVALID_VALUE));
    *offset = 8 * index;
    if (size) *size = index ? sizeof(uint32_t) : sizeof(uint64_t);
    return SUCCESS;
}

API(cuFuncGetAttribute, 2020, , int *out, int attribute, struct function *function) {
    return read_attribute(out, attribute, function, false);
}

API(cuKernelGetAttribute, 12000, , int *out, int attribute, struct function *kernel,
    UNUSED int ordinal) {
    return read_attribute(out, attribute, kernel, true);
}

API(cuFuncGetParamCount, 13020, , struct function *function, size_t *out) {
    return count_parameters(function, out, false);
}

API(cuKernelGetParamCount, 13020, , struct function *kernel, size_t *out) {
    return count_parameters(kernel, out, true);
}

API(cuFuncGetParamInfo, 12040, , struct function *function, size_t index, size_t *offset,
    size_t *size) {
    return read_parameter_info(function, index, offset, size, false);
}

API(cuKernelGetParamInfo, 12040, , struct function *kernel, size_t index, size_t *offset,
    size_t *size) {
    return read_parameter_info(kernel, index, offset, size, true);
}

API(cuModuleGetLoadingMode, 11070, , int *out) {
    enum { EAGER = 1, LAZY };
    const char *mode = getenv("CUDA_MODULE_LOADING");
    return ANSWER(out, mode && !strcmp(mode, "EAGER") ? EAGER : LAZY);
}
