/* A program on NVIDIA's own runtime. It prints what cudaMalloc returns. */
#include <stdio.h>

int cudaMalloc(void **, size_t);

int main(void)
{
    void *block;
    printf("%d\n", cudaMalloc(&block, 1));
}
