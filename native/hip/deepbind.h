/* Keeps the hooks in front of libraries that are loaded with RTLD_DEEPBIND. */
#pragma once

/* Call it as the runtime starts. It does nothing unless such a library has been loaded. */
void deepbind_catch_up(void);
