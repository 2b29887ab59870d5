#include "core/notice.h"

#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base.h"

/* CPython's, if the program is CPython. The second is the first's name before version 3.13. */
#define IF_PRESENT extern __attribute__((weak, visibility("default")))
IF_PRESENT void *PyThreadState_GetUnchecked(void);
IF_PRESENT void *_PyThreadState_UncheckedGet(void);
IF_PRESENT void *PyGILState_GetThisThreadState(void);
IF_PRESENT void *PyEval_SaveThread(void);
IF_PRESENT void PyEval_RestoreThread(void *);
IF_PRESENT int Py_IsInitialized(void);

void notice_print(const char *text)
{
    struct pollfd error = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (text[0] && poll(&error, 1, 0) == 1 && error.revents == POLLOUT)
        dprintf(STDERR_FILENO, "fracspawner: %s\n", text);
}

/* PyGILState_Check would not do: it always says yes once there has been a second interpreter. */
static bool holds_interpreter(void)
{
    void *(*running)(void) =
        PyThreadState_GetUnchecked ? PyThreadState_GetUnchecked : _PyThreadState_UncheckedGet;
    if (!running || !Py_IsInitialized || !PyGILState_GetThisThreadState || !Py_IsInitialized())
        return false;
    void *own = PyGILState_GetThisThreadState();
    return own && own == running();
}

void *notice_lend_interpreter(void)
{
    struct stat status;
    bool piped = fstat(STDERR_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
    return piped && holds_interpreter() ? PyEval_SaveThread() : NULL;
}

void notice_take_back_interpreter(void *lent)
{
    if (lent)
        PyEval_RestoreThread(lent);
}
