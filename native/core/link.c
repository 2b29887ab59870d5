#include "core/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/budget.h"
#include "core/overlap.h"
#include "core/slice.h"
#include "core/vram.h"

#define LINE_SIZE 512
#define RETRY_NS SECOND
#define STATE_EVERY_NS (200 * MILLISECOND)
/* A socket that has taken nothing for this long is given up. */
#define STUCK_NS (5 * SECOND)
#define READS_PER_EXCHANGE 8
#define LARGEST_NUMBER ((int64_t)HUGE_BYTES)
#define LONGEST_NOTICE_S 86400

union address {
    struct sockaddr any;
    struct sockaddr_un local;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static _Atomic int agent = -1;
static _Atomic ino_t agent_inode;
static int64_t retry_at, state_at, drained_at;
static uint64_t held_when_told;
static char output[4096], line[LINE_SIZE + 1];
static size_t output_length, line_length;

/* Returns the address's size, or 0. */
static socklen_t parse_address(const char *text, union address *address)
{
    memset(address, 0, sizeof *address);
    if (strncmp(text, "unix:", 5) == 0 && strlen(text + 5) < sizeof address->local.sun_path) {
        address->local.sun_family = AF_UNIX;
        strcpy(address->local.sun_path, text + 5);
        return sizeof address->local;
    }
    const char *colon = strrchr(text, ':');
    if (strncmp(text, "tcp:", 4) != 0 || colon < text + 6)
        return 0;
    char host[WORD_SIZE];
    int bracket = text[4] == '[';
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 4 - 2 * bracket, text + 4 + bracket);
    unsigned port = 0;
    for (const char *digit = colon + 1; *digit >= '0' && *digit <= '9'; digit++)
        port = port * 10 + (unsigned)(*digit - '0');
    address->v4.sin_port = htons((uint16_t)port);
    address->any.sa_family = AF_INET;
    if (inet_pton(AF_INET, host, &address->v4.sin_addr) == 1)
        return sizeof address->v4;
    address->any.sa_family = AF_INET6;
    return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1 ? sizeof address->v6 : 0;
}

/* A program may close every descriptor and then open something of its own under our number. */
static bool is_still_ours(void)
{
    struct stat status;
    return fstat(agent, &status) == 0 && S_ISSOCK(status.st_mode) && status.st_ino == agent_inode;
}

void link_drop_in_child(void)
{
    if (agent >= 0 && is_still_ours())
        close(agent);
    agent = -1;
}

static void disconnect(int64_t now)
{
    link_drop_in_child();
    retry_at = now + RETRY_NS;
    poke(&slice.slot->unseen_bytes, 0);
}

/* A line that does not fit is dropped whole. */
__attribute__((format(printf, 1, 2))) static void queue_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t room = sizeof output - output_length;
    int length = vsnprintf(output + output_length, room, format, arguments);
    va_end(arguments);
    if (length > 0 && (size_t)length < room)
        output_length += (size_t)length;
}

static void connect_to_agent(int64_t now)
{
    retry_at = now + RETRY_NS;
    union address address;
    socklen_t size = parse_address(slice.limits.agent, &address);
    int flags = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int opened = size ? socket(address.any.sa_family, flags, 0) : -1;
    if (opened < 0)
        return;
    struct stat status;
    if ((connect(opened, &address.any, size) != 0 && errno != EINPROGRESS) ||
        fstat(opened, &status) != 0) {
        close(opened);
        return;
    }
    setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    agent_inode = status.st_ino;
    agent = opened;
    output_length = line_length = 0;
    state_at = 0;
    drained_at = now;
    const char *key = slice.limits.key[0] ? slice.limits.key : "-";
    queue_line("hello 1 %s %s %d\n", slice.limits.lease, key, (int)getpid());
}

/* Whether the line is this word and at least so many numbers. */
static bool is_message(const char *word, int64_t *numbers, size_t count)
{
    const char *next = line + strlen(word);
    if (strncmp(line, word, strlen(word)) != 0)
        return false;
    for (size_t index = 0; index < count; index++) {
        if (next[0] != ' ' || next[1] < '0' || next[1] > '9')
            return false;
        numbers[index] = 0;
        for (next++; *next >= '0' && *next <= '9'; next++) {
            numbers[index] = numbers[index] * 10 + (*next - '0');
            if (numbers[index] > LARGEST_NUMBER)
                return false;
        }
    }
    return *next == ' ' || *next == '\0';
}

static void handle_line(int64_t now)
{
    int64_t numbers[2];
    if (is_message("overlap", numbers, 2)) {
        overlap_settle(numbers[0], numbers[1], now);
    } else if (is_message("allow", numbers, 1)) {
        budget_allow(numbers[0], now);
    } else if (is_message("unseen", numbers, 1)) {
        poke(&slice.slot->unseen_bytes, (uint64_t)numbers[0]);
        atomic_raise(&slice.counters->peak_bytes, vram_used());
    } else if (is_message("overrun", numbers, 1)) {
        int64_t stop = clock_ns(CLOCK_REALTIME) + earlier(numbers[0], LONGEST_NOTICE_S) * SECOND;
        poke(&slice.counters->stop_unix_ns, numbers[0] ? (uint64_t)stop : 0);
    }
}

static bool would_block(void) { return errno == EAGAIN || errno == EINTR; }

static bool receive(int64_t now)
{
    for (int reads = 0; reads < READS_PER_EXCHANGE; reads++) {
        char input[4096];
        ssize_t length = recv(agent, input, sizeof input, MSG_DONTWAIT);
        if (length <= 0)
            return length < 0 && would_block();
        for (const char *byte = input; byte < input + length; byte++) {
            if (*byte != '\n') {
                if (line_length < LINE_SIZE)
                    line[line_length++] = *byte;
                continue;
            }
            line[line_length] = '\0';
            if (line_length < LINE_SIZE)
                handle_line(now);
            line_length = 0;
        }
    }
    return true;
}

static bool report(const struct span *spans, size_t count, int64_t now)
{
    for (const struct span *span = spans; span < spans + count; span++)
        queue_line("busy %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n", span->from,
            later(span->until, span->from + span->own_ns), span->busy_ns, span->own_ns,
            span->queued_ns);
    uint64_t held = peek(&slice.counters->held_ns);
    if (count || held != held_when_told || now >= state_at) {
        uint64_t counted = vram_counted(), peak = vram_take_recent_peak();
        queue_line("state %" PRId64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", now, counted, held,
            peak > counted ? peak : counted);
        held_when_told = held;
        state_at = now + STATE_EVERY_NS;
    }
    ssize_t sent =
        output_length ? send(agent, output, output_length, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return would_block() && now < drained_at + STUCK_NS;
    output_length -= (size_t)sent;
    memmove(output, output + sent, output_length);
    drained_at = now;
    return true;
}

void link_exchange(int64_t now)
{
    if (!slice.limits.agent[0])
        return;
    struct span spans[MOST_SPANS];
    size_t count = overlap_take_spans(spans);
    if (agent < 0 && now >= retry_at)
        connect_to_agent(now);
    if (agent >= 0 && !(is_still_ours() && receive(now) && report(spans, count, now)))
        disconnect(now);
    overlap_check_agent(agent >= 0, now);
}
