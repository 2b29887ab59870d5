#pragma once

/* Makes the hooks reachable from a library that is about to be loaded with RTLD_DEEPBIND. */
void deepbind_prepare(const char *path);
