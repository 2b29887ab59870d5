/* Runs a command and owns every process that comes of it, detached ones too. When the keeper has
 * exited, they are all gone.
 *
 *   keeper [--grace SECONDS] [--slice FOLDER] [--report FILE] [--parent PID] [--command-first]
 *          -- COMMAND...
 *
 * It stops them when the command ends, on SIGTERM, SIGINT or SIGHUP, and when `--parent` goes: each
 * gets SIGTERM, and what is left after the grace is killed. SIGQUIT cuts the grace short.
 *
 * Jobs in sessions of their own go first, and the command after them, because a Jupyter server that
 * is told to stop gives its kernels only five seconds. `--command-first` turns that round.
 *
 * With `--slice`, the command runs only if that slice's library is loaded here and has its limits.
 * `--report` gets one line at each change: "running", "failed WHY" or "ended STATUS".
 */
#include "family.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { FAILED = 125, CANNOT_RUN = 127, SIGNALLED = 128 };

/* The time left to the processes signalled second, even if the first used all of the grace. */
static const double LAST_WORD_S = 5;

static struct {
    double grace_s;
    const char *slice;
    pid_t parent;
    bool command_first;
    char **command;
} options = {.grace_s = 30};

static int report_file = -1;
static sigset_t awaited;
static pid_t command_pid;
static int command_status = -1;
static bool stop_asked, hurried;

static _Noreturn __attribute__((format(printf, 2, 3))) void fail(int status, const char *format, ...)
{
    char why[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, sizeof why, format, arguments);
    va_end(arguments);
    fprintf(stderr, "fracspawner keeper: %s\n", why);
    dprintf(report_file, "failed %s\n", why);
    _exit(status);
}

static double number(const char *name, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= 1e9))
        fail(FAILED, "%s: got \"%s\"; expected a number that is not negative", name, text);
    return value;
}

static void read_options(int count, char **words)
{
    static const struct option known[] = {
        {"grace", required_argument, NULL, 'g'},   {"slice", required_argument, NULL, 's'},
        {"report", required_argument, NULL, 'r'},  {"parent", required_argument, NULL, 'p'},
        {"command-first", no_argument, NULL, 'c'}, {NULL, 0, NULL, 0},
    };
    for (int option; (option = getopt_long(count, words, "+", known, NULL)) != -1;) {
        switch (option) {
        case 'g':
            options.grace_s = number("--grace", optarg);
            break;
        case 's':
            options.slice = optarg;
            break;
        case 'r':
            if ((report_file = open(optarg, O_WRONLY | O_APPEND | O_CLOEXEC)) < 0)
                fail(FAILED, "cannot write %s: %s", optarg, strerror(errno));
            break;
        case 'p':
            options.parent = (pid_t)number("--parent", optarg);
            break;
        case 'c':
            options.command_first = true;
            break;
        default:
            exit(FAILED);
        }
    }
    if (optind == count)
        fail(FAILED, "expected a command after the options");
    options.command = words + optind;
}

static const char *ask_library(const char *name)
{
    const char *(*function)(void);
    *(void **)&function = dlsym(RTLD_DEFAULT, name);
    return function ? function() : NULL;
}

/* The loader only warns of a preload that it cannot load, and the program would run unlimited. */
static void require_slice(const char *folder)
{
    const char *loaded = ask_library("fracspawner_slice");
    if (!loaded) {
        const char *problem = ask_library("fracspawner_problem");
        fail(FAILED, "the slice library in %s %s%s", folder,
             problem ? "is not in force: " : "could not be loaded", problem ? problem : "");
    }
    struct stat wanted, found;
    if (stat(folder, &wanted) || stat(loaded, &found) || wanted.st_dev != found.st_dev ||
        wanted.st_ino != found.st_ino)
        fail(FAILED, "the slice in %s is in force, and not the one in %s", loaded, folder);
}

static void start_command(void)
{
    sigset_t original;
    sigemptyset(&awaited);
    const int signals[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        sigaddset(&awaited, signals[i]);
        signal(signals[i], SIG_DFL);
    }
    sigprocmask(SIG_BLOCK, &awaited, &original);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1))
        fail(FAILED, "cannot become a subreaper: %s", strerror(errno));
    if (options.parent && (prctl(PR_SET_PDEATHSIG, SIGTERM) || getppid() != options.parent))
        fail(FAILED, "process %d is not the parent", options.parent);

    dprintf(report_file, "running\n");
    if ((command_pid = fork()) < 0)
        fail(FAILED, "cannot start a process: %s", strerror(errno));
    if (command_pid == 0) {
        sigprocmask(SIG_SETMASK, &original, NULL);
        execvp(options.command[0], options.command);
        fail(CANNOT_RUN, "cannot run %s: %s", options.command[0], strerror(errno));
    }
}

/* Reaps ended children, and says whether any process is left. Orphans become our children, so with
 * no child there is no descendant, and only a container's first process has others to wait for. */
static bool reap(void)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        if (pid != command_pid || command_status >= 0)
            continue;
        command_status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
        dprintf(report_file, "ended %d\n", command_status);
    }
    if (pid == 0 || getpid() != 1)
        return pid == 0;
    struct family visitors = family_now();
    free(visitors.members);
    return visitors.count > 0;
}

static void await_signal(const struct timespec *at_most)
{
    int received = sigtimedwait(&awaited, NULL, at_most);
    stop_asked |= received > 0 && received != SIGCHLD;
    hurried |= received == SIGQUIT;
}

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool pause_before(double deadline_s)
{
    await_signal(&(struct timespec){.tv_nsec = 50 * 1000 * 1000});
    return !hurried && now_s() < deadline_s;
}

static void ask_to_end(const struct process *process)
{
    /* Interactive shells ignore SIGTERM. */
    kill(process->pid, process->terminal ? SIGHUP : SIGTERM);
    kill(process->pid, SIGCONT);
}

static bool goes_first(const struct process *process)
{
    if (options.command_first)
        return process->pid == command_pid;
    /* A shell that ends sends its jobs SIGHUP, so it is signalled after them. */
    return process->session != getsid(0) && process->pid != command_pid && !process->terminal;
}

static bool was_asked(const struct family *first, const struct process *process)
{
    for (size_t i = 0; i < first->count; i++)
        if (first->members[i].pid == process->pid && first->members[i].born == process->born)
            return goes_first(&first->members[i]);
    return false;
}

static void ask_all_to_end(void)
{
    double deadline_s = now_s() + options.grace_s;
    struct family first = family_now();
    for (size_t i = 0; i < first.count; i++)
        if (goes_first(&first.members[i]))
            ask_to_end(&first.members[i]);
    for (size_t i = 0; i < first.count; i++)
        while (goes_first(&first.members[i]) && reap() && family_lives(&first.members[i]) &&
               pause_before(deadline_s))
            continue;

    struct family rest = family_now();
    for (size_t i = 0; i < rest.count; i++)
        if (!was_asked(&first, &rest.members[i]))
            ask_to_end(&rest.members[i]);
    double least_s = now_s() + (options.grace_s < LAST_WORD_S ? options.grace_s : LAST_WORD_S);
    while (reap() && pause_before(deadline_s > least_s ? deadline_s : least_s))
        continue;
    free(first.members);
    free(rest.members);
}

static void kill_all(void)
{
    while (reap()) {
        struct family left = family_now();
        for (size_t i = 0; i < left.count; i++)
            kill(left.members[i].pid, SIGKILL);
        free(left.members);
        pause_before(0);
    }
}

int main(int count, char **words)
{
    read_options(count, words);
    if (options.slice)
        require_slice(options.slice);
    start_command();
    while (reap() && command_status < 0 && !stop_asked)
        await_signal(NULL);
    if (!hurried && reap())
        ask_all_to_end();
    kill_all();
    return command_status;
}
