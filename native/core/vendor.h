#pragma once
void vendor_refresh_memory(void);
unsigned vendor_tread_lightly(void);
void vendor_tread_as_before(unsigned manner);
