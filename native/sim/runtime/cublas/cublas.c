/* The stand-in for libcublas: handles, and products that take time and compute nothing. */
#include "driver.h"

#include <cublas_v2.h>

struct cublasContext {
    cudaStream_t stream;
    cublasMath_t math_mode;
    cublasPointerMode_t pointer_mode;
};

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    if (use_context()) return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion_v2(cublasHandle_t handle, int *version) {
    *version = CUBLAS_VERSION;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetProperty(libraryPropertyType part, int *value) {
    *value = part == MAJOR_VERSION   ? CUBLAS_VER_MAJOR
             : part == MINOR_VERSION ? CUBLAS_VER_MINOR
                                     : CUBLAS_VER_PATCH;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    return status ? "the simulator's cuBLAS failed" : "success";
}
ALIAS(cublasGetStatusName, cublasGetStatusString);

#define SETTING(name, field)                                                                       \
    cublasStatus_t cublasSet##name(cublasHandle_t handle, __typeof__(handle->field) value) {       \
        handle->field = value;                                                                     \
        return CUBLAS_STATUS_SUCCESS;                                                              \
    }                                                                                              \
    cublasStatus_t cublasGet##name(cublasHandle_t handle, __typeof__(handle->field) *value) {      \
        *value = handle->field;                                                                    \
        return CUBLAS_STATUS_SUCCESS;                                                              \
    }
SETTING(Stream_v2, stream)
SETTING(MathMode, math_mode)
SETTING(PointerMode_v2, pointer_mode)

static cublasStatus_t accept(void) { return CUBLAS_STATUS_SUCCESS; }
ALIAS(cublasSetWorkspace_v2, accept);
ALIAS(cublasSetSmCountTarget, accept);

static cublasStatus_t multiply(cublasHandle_t handle, double multiplications) {
    return launch_arithmetic(handle->stream, multiplications) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                              : CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t dot(cublasHandle_t handle, int n) { return multiply(handle, n); }
ALIAS(cublasSdot_v2, dot);
ALIAS(cublasDdot_v2, dot);
ALIAS(cublasDotEx, dot);

static cublasStatus_t gemv(cublasHandle_t handle, cublasOperation_t transposed, int m, int n) {
    return multiply(handle, (double)m * n);
}
ALIAS(cublasSgemv_v2, gemv);
ALIAS(cublasDgemv_v2, gemv);

/* Every product of matrices begins with these arguments. */
#define SHAPE cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k

static cublasStatus_t gemm(SHAPE) { return multiply(handle, (double)m * n * k); }
ALIAS(cublasHgemm, gemm);
ALIAS(cublasSgemm_v2, gemm);
ALIAS(cublasDgemm_v2, gemm);
ALIAS(cublasCgemm_v2, gemm);
ALIAS(cublasZgemm_v2, gemm);
ALIAS(cublasSgemmEx, gemm);
ALIAS(cublasGemmEx, gemm);

static cublasStatus_t gemm_batched(SHAPE, void *alpha, void *a, int lda, void *b, int ldb,
                                   void *beta, void *c, int ldc, int count) {
    return multiply(handle, (double)m * n * k * count);
}
ALIAS(cublasSgemmBatched, gemm_batched);
ALIAS(cublasDgemmBatched, gemm_batched);

static cublasStatus_t gemm_strided(SHAPE, void *alpha, void *a, int lda, long long a_stride, void *b,
                                   int ldb, long long b_stride, void *beta, void *c, int ldc,
                                   long long c_stride, int count) {
    return multiply(handle, (double)m * n * k * count);
}
ALIAS(cublasHgemmStridedBatched, gemm_strided);
ALIAS(cublasSgemmStridedBatched, gemm_strided);
ALIAS(cublasDgemmStridedBatched, gemm_strided);

cublasStatus_t cublasGemmStridedBatchedEx(SHAPE, const void *alpha, const void *a,
                                          cudaDataType a_type, int lda, long long a_stride,
                                          const void *b, cudaDataType b_type, int ldb,
                                          long long b_stride, const void *beta, void *c,
                                          cudaDataType c_type, int ldc, long long c_stride,
                                          int count, cublasComputeType_t compute_type,
                                          cublasGemmAlgo_t algorithm) {
    return multiply(handle, (double)m * n * k * count);
}
