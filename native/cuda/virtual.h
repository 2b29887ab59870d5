#pragma once

/* Refunds the allocations that only this array, now destroyed, kept alive. */
void virtual_drop_array(void *array);
