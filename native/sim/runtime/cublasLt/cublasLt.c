/* The stand-in for libcublasLt: one algorithm, which takes time and computes nothing. */
#include "driver.h"

#include <cublasLt.h>

enum { MAX_ATTRIBUTES = 64 };

/* Every kind of descriptor is a list of numbered attributes, which callers may read back. */
struct descriptor {
    uint64_t values[MAX_ATTRIBUTES];
};

static cublasStatus_t create(void *out) {
    void *descriptor = *(void **)out = calloc(1, sizeof(struct descriptor));
    return descriptor ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}
ALIAS(cublasLtCreate, create);
ALIAS(cublasLtMatmulPreferenceCreate, create);

static cublasStatus_t destroy(void *descriptor) {
    free(descriptor);
    return CUBLAS_STATUS_SUCCESS;
}
ALIAS(cublasLtDestroy, destroy);
ALIAS(cublasLtMatmulDescDestroy, destroy);
ALIAS(cublasLtMatmulPreferenceDestroy, destroy);
ALIAS(cublasLtMatrixLayoutDestroy, destroy);

static uint64_t *values_of(void *descriptor) { return ((struct descriptor *)descriptor)->values; }

static cublasStatus_t set(void *descriptor, unsigned which, const void *value, size_t bytes) {
    if (which >= MAX_ATTRIBUTES || bytes > sizeof(uint64_t)) return CUBLAS_STATUS_NOT_SUPPORTED;
    memcpy(&values_of(descriptor)[which], value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}
ALIAS(cublasLtMatmulDescSetAttribute, set);
ALIAS(cublasLtMatmulPreferenceSetAttribute, set);
ALIAS(cublasLtMatrixLayoutSetAttribute, set);

static cublasStatus_t get(void *descriptor, unsigned which, void *value, size_t bytes,
                          size_t *written) {
    if (which >= MAX_ATTRIBUTES || bytes > sizeof(uint64_t)) return CUBLAS_STATUS_NOT_SUPPORTED;
    memcpy(value, &values_of(descriptor)[which], bytes);
    if (written) *written = bytes;
    return CUBLAS_STATUS_SUCCESS;
}
ALIAS(cublasLtMatmulDescGetAttribute, get);
ALIAS(cublasLtMatrixLayoutGetAttribute, get);

size_t cublasLtGetVersion(void) { return CUBLAS_VERSION; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *product,
                                        cublasComputeType_t compute_type, cudaDataType scale_type) {
    if (create(product)) return CUBLAS_STATUS_ALLOC_FAILED;
    values_of(*product)[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] = compute_type;
    values_of(*product)[CUBLASLT_MATMUL_DESC_SCALE_TYPE] = scale_type;
    values_of(*product)[CUBLASLT_MATMUL_DESC_EPILOGUE] = CUBLASLT_EPILOGUE_DEFAULT;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
    if (create(layout)) return CUBLAS_STATUS_ALLOC_FAILED;
    uint64_t *values = values_of(*layout);
    values[CUBLASLT_MATRIX_LAYOUT_TYPE] = type;
    values[CUBLASLT_MATRIX_LAYOUT_ROWS] = rows;
    values[CUBLASLT_MATRIX_LAYOUT_COLS] = columns;
    values[CUBLASLT_MATRIX_LAYOUT_LD] = pitch;
    values[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t found[], int *count) {
    if (room < 1) return CUBLAS_STATUS_INVALID_VALUE;
    found[0] = (cublasLtMatmulHeuristicResult_t){.state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
    *count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream) {
    /* A has m * k elements whether or not it is transposed, and the result has n columns. */
    const uint64_t *left = values_of(a_layout), *result = values_of(d_layout);
    double multiplications = (double)left[CUBLASLT_MATRIX_LAYOUT_ROWS] *
                             left[CUBLASLT_MATRIX_LAYOUT_COLS] * result[CUBLASLT_MATRIX_LAYOUT_COLS] *
                             result[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
    return launch_arithmetic(stream, multiplications) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                      : CUBLAS_STATUS_SUCCESS;
}
