#include "cuda/admission.h"

CUresult admission_result(enum verdict verdict)
{
    switch (verdict) {
    case ADMITTED:
    case ANSWERED:
        return CUDA_SUCCESS;
    case NO_ROOM:
        return CUDA_ERROR_OUT_OF_MEMORY;
    case LOST:
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    case EXITING:
        return CUDA_ERROR_DEINITIALIZED;
    default:
        /* What a card in exclusive mode gives while another process has it, so callers expect it to
         * pass. For want of memory, PyTorch would empty its cache and wait a second time. */
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
}

COLD bool admission_grant(enum call_kind kind, struct postponed call, CUresult *result)
{
    (void)call;
    enum verdict verdict = attach_admit(kind);
    *result = admission_result(verdict);
    return verdict == ADMITTED;
}
