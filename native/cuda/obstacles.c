#include "cuda/obstacles.h"

const char *_Atomic obstacle;
