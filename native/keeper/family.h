/* The living descendants of this process, as /proc shows them. For a container's first process
 * they are all the others, since one that `docker exec` starts has its parent outside. */
#ifndef FAMILY_H
#define FAMILY_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct process {
    pid_t pid, parent, session;
    unsigned long long born; /* With the pid, this names a process for good. */
    bool alive;
    bool terminal; /* It leads a terminal's session: an interactive shell, as a rule. */
    bool ours;
};

struct family {
    struct process *members;
    size_t count;
};

/* The caller frees `members`. A process that is born during the call may be missed. */
struct family family_now(void);

/* Whether a process that was seen earlier is still running. */
bool family_lives(const struct process *seen);

#endif
