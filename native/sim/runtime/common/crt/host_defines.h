/* NVIDIA's headers include a file of this name, which comes with its compiler and not with every
 * framework. These are the annotations that they use, none of which means anything to plain C.
 */
#pragma once

#define CUDARTAPI
#define CUDARTAPI_CDECL
#define __host__
#define __device__
#define __device_builtin__
#define __cudart_builtin__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
