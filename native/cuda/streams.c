#include "cuda/streams.h"
#include "core/vendor.h"
#include "cuda/memory.h"

bool stream_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return !REAL(cuStreamIsCapturing, stream, &status) && status;
}
unsigned vendor_tread_lightly(void)
{
    CUstreamCaptureMode manner = CU_STREAM_CAPTURE_MODE_RELAXED;
    REAL(cuThreadExchangeStreamCaptureMode, &manner);
    return manner;
}
void vendor_tread_as_before(unsigned manner) { REAL(cuThreadExchangeStreamCaptureMode, &manner); }
