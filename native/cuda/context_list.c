#include "cuda/context_list.h"

struct context primary;
CUcontext _Atomic primary_handle;

struct context *context_find(CUcontext handle)
{
    struct context *context = primary.next;
    while (context && context->handle != handle)
        context = context->next;
    return context;
}
