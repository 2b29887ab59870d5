/* In an on-demand slice, puts the gate in front of every entry point that has no hook.
 *
 * Each gets a wrapper that knows nothing of its arguments, so calls newer than this library are
 * covered too. Look-ups are given the wrapper, and what is already linked is bound to it.
 */
#pragma once

/* Does nothing in any other slice, before the driver is loaded, or a second time. */
void wrappers_install(void);

/* What to hand out for this function of the driver's: its wrapper, if it needs one. */
void *wrapper_for(void *function, const char *name);
