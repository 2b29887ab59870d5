/* The stand-in for libcublasLt: one algorithm, which takes time and computes nothing. */
#include "driver.h"

#include <cublasLt.h>

/* Only a matrix's layout is ever read. Every other descriptor is just a place in memory. */
struct layout {
    uint64_t rows, columns;
    int32_t batch;
};

static cublasStatus_t create(struct layout **descriptor) {
    *descriptor = calloc(1, sizeof **descriptor);
    return *descriptor ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}
ALIAS(cublasLtCreate, create);
ALIAS(cublasLtMatmulDescCreate, create);
ALIAS(cublasLtMatmulPreferenceCreate, create);

static cublasStatus_t destroy(void *descriptor) {
    free(descriptor);
    return CUBLAS_STATUS_SUCCESS;
}
ALIAS(cublasLtDestroy, destroy);
ALIAS(cublasLtMatmulDescDestroy, destroy);
ALIAS(cublasLtMatmulPreferenceDestroy, destroy);
ALIAS(cublasLtMatrixLayoutDestroy, destroy);

static cublasStatus_t accept(void) { return CUBLAS_STATUS_SUCCESS; }
ALIAS(cublasLtMatmulDescSetAttribute, accept);
ALIAS(cublasLtMatmulPreferenceSetAttribute, accept);

size_t cublasLtGetVersion(void) { return CUBLAS_VERSION; }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *descriptor, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
    struct layout *layout;
    cublasStatus_t status = create(&layout);
    if (!status) *layout = (struct layout){rows, columns, 1};
    *descriptor = (cublasLtMatrixLayout_t)layout;
    return status;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t which,
                                                const void *value, size_t bytes) {
    struct layout *layout = (struct layout *)descriptor;
    if (which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) layout->batch = *(const int32_t *)value;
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
    const struct layout *left = (struct layout *)a_layout, *result = (struct layout *)d_layout;
    double multiplications = (double)left->rows * left->columns * result->columns * result->batch;
    return launch_arithmetic(stream, multiplications) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                      : CUBLAS_STATUS_SUCCESS;
}
