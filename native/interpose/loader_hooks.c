/* Stands in front of dlsym and dlopen without changing what they do for anyone else.
 *
 * Both look at their return address: RTLD_NEXT, RTLD_DEFAULT, $ORIGIN and RUNPATH all depend on who
 * is asking. So each wrapper is a few instructions that ask C where to go, restore the arguments
 * and jump there, with the caller's return address still in place.
 */
#include <dlfcn.h>

#include "core/base.h"
#include "interpose/lookup.h"
#include "interpose/vendor.h"

#if defined(__x86_64__)
#define ASK_AND_JUMP(router)                                                                       \
    "endbr64\n"                                                                                    \
    "mov (%rsp), %rdx\n"                                                                           \
    "sub $24, %rsp\n .cfi_adjust_cfa_offset 24\n"                                                  \
    "mov %rdi, (%rsp)\n mov %rsi, 8(%rsp)\n"                                                       \
    "call " #router "\n"                                                                           \
    "mov (%rsp), %rdi\n mov 8(%rsp), %rsi\n"                                                       \
    "add $24, %rsp\n .cfi_adjust_cfa_offset -24\n"                                                 \
    "jmp *%rax\n"
#elif defined(__aarch64__)
#define ASK_AND_JUMP(router)                                                                       \
    "hint 34\n" /* bti c */                                                                        \
    "stp x29, x30, [sp, -32]!\n .cfi_adjust_cfa_offset 32\n .cfi_rel_offset x30, 8\n"              \
    "stp x0, x1, [sp, 16]\n"                                                                       \
    "mov x2, x30\n"                                                                                \
    "bl " #router "\n"                                                                             \
    "mov x16, x0\n"                                                                                \
    "ldp x0, x1, [sp, 16]\n"                                                                       \
    "ldp x29, x30, [sp], 32\n .cfi_adjust_cfa_offset -32\n .cfi_restore x30\n"                     \
    "br x16\n"
#else
#error "fracspawner's slice library supports x86-64 and aarch64"
#endif

#define WRAPPER(name, router)                                                                      \
    __asm__(".pushsection .text\n .balign 16\n .globl " #name "\n .type " #name ", %function\n"    \
            #name ":\n .cfi_startproc\n" ASK_AND_JUMP(router) ".cfi_endproc\n"                     \
            ".size " #name ", . - " #name "\n .popsection\n")

WRAPPER(dlsym, route_dlsym);
WRAPPER(dlopen, route_dlopen);

__attribute__((used)) EARLY dlsym_function route_dlsym(void *handle, const char *name, void *caller)
{
    bool wanted = name && lookup_may_be_drivers(name, caller);
    dlsym_function ours = wanted ? lookup_route(handle, name, caller) : NULL;
    return ours ? ours : next_dlsym();
}

__attribute__((used)) EARLY dlopen_function route_dlopen(const char *path, int flags)
{
    if (path && flags & RTLD_DEEPBIND && !(flags & RTLD_NOLOAD))
        deepbind_prepare(path);
    return next_dlopen();
}
