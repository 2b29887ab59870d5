#pragma once
#include "cuda/entry.h"
struct batch;
bool stream_is_capturing(CUstream stream);
#define streams_note_context() (void)0
#define kernels_forget() (void)0
#define work_begin(stream, key, alone) NULL
#define work_end(batch, result) ((void)batch, result)
