/* What lies behind our hook on ioctl. */
#pragma once

/* The next ioctl after ours: another interposer's, an enclosing slice's, or the system call. */
int kernel_ask(int file, unsigned long request, void *arguments);
