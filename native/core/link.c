#include "core/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/budget.h"
#include "core/demand.h"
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
#define WHERE_PATIENCE_NS (2 * SECOND)
#define WHERE_RETRY_NS (100 * MILLISECOND)
#define MOST_MOVES 4

union address {
    struct sockaddr any;
    struct sockaddr_un local;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int agent = -1;
static _Atomic ino_t agent_inode;
static int64_t retry_at, state_at, gate_at, drained_at;
static uint64_t held_when_told;
static enum { UNASKED, ASKED, MOVED, ANSWERED_HERE } where;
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

static void close_socket(void)
{
    if (agent >= 0 && is_still_ours())
        close(agent);
    agent = -1;
}

void link_drop_in_child(void)
{
    close_socket();
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void disconnect(int64_t now)
{
    close_socket();
    retry_at = now + RETRY_NS;
    if (slice.slot)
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
    state_at = gate_at = 0;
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

#ifdef WITHOUT_ON_DEMAND
static void handle_on_demand_line(int64_t now) { (void)now; }
static void queue_gate(int64_t now) { (void)now; }
#else
/* What follows the line's first `count` words. */
static const char *text_after(int count)
{
    const char *text = line;
    while (count-- && *text)
        text += strcspn(text, " ") + (strchr(text, ' ') != NULL);
    return text;
}

static void move(void)
{
    const char *card = text_after(1), *address = text_after(2);
    int card_length = (int)strcspn(card, " "), address_length = (int)strlen(address);
    union address parsed;
    if (!card_length || card_length >= WORD_SIZE || address_length >= WORD_SIZE ||
        !parse_address(address, &parsed))
        return;
    snprintf(slice.limits.card, WORD_SIZE, "%.*s", card_length, card);
    snprintf(slice.limits.agent, WORD_SIZE, "%.*s", address_length, address);
    where = MOVED;
}

static void handle_on_demand_line(int64_t now)
{
    int64_t numbers[2];
    if (is_message("size", numbers, 2)) {
        if (numbers[0] && numbers[0] <= MOST_MIB && numbers[1] <= WHOLE_CARD_BP)
            poke(&slice.counters->sizes, (uint64_t)numbers[0] * MIB + (uint64_t)numbers[1]);
    } else if (where == ASKED) {
        if (is_message("here", numbers, 0))
            where = ANSWERED_HERE;
        else if (is_message("moved", numbers, 0))
            move();
    } else if (!slice.slot) {
        return;
    } else if (is_message("go", numbers, 1)) {
        demand_on_go((uint64_t)numbers[0]);
    } else if (is_message("wait", numbers, 1)) {
        demand_on_wait((uint64_t)numbers[0], text_after(2), now);
    } else if (is_message("no", numbers, 1)) {
        demand_on_no((uint64_t)numbers[0], text_after(2));
    } else if (is_message("park", numbers, 1)) {
        demand_on_park(earlier(numbers[0], LARGEST_NUMBER / MILLISECOND) * MILLISECOND, now);
    } else if (is_message("leave", numbers, 2)) {
        int64_t within_ns = earlier(numbers[0], LONGEST_NOTICE_S) * SECOND;
        demand_on_leave(within_ns, numbers[1], text_after(3), now);
    }
}

static void queue_gate(int64_t now)
{
    static uint64_t gate_when_told;
    char gate[LINE_SIZE];
    uint64_t digest = demand_describe(gate, sizeof gate, now);
    if (digest != gate_when_told || now >= gate_at) {
        queue_line("%s", gate);
        gate_when_told = digest;
        gate_at = now + STATE_EVERY_NS;
    }
}
#endif

static void handle_line(int64_t now)
{
    int64_t numbers[2];
    if (slice.limits.on_demand)
        handle_on_demand_line(now);
    if (!slice.slot)
        return;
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

static bool flush(int64_t now)
{
    ssize_t sent =
        output_length ? send(agent, output, output_length, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (sent < 0)
        return would_block() && now < drained_at + STUCK_NS;
    output_length -= (size_t)sent;
    memmove(output, output + sent, output_length);
    drained_at = now;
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
    if (slice.limits.on_demand)
        queue_gate(now);
    return flush(now);
}

void link_exchange(int64_t now)
{
    if (!slice.limits.agent[0])
        return;
    pthread_mutex_lock(&lock);
    struct span spans[MOST_SPANS];
    size_t count = overlap_take_spans(spans);
    if (agent < 0 && now >= retry_at)
        connect_to_agent(now);
    if (agent >= 0 && !(is_still_ours() && receive(now) && report(spans, count, now)))
        disconnect(now);
    overlap_check_agent(agent >= 0, now);
    pthread_mutex_unlock(&lock);
}

/* With no connection, the descriptor is negative and poll only sleeps. */
static struct pollfd awaited(void)
{
    return (struct pollfd){.fd = agent, .events = POLLIN | (output_length ? POLLOUT : 0)};
}

void link_await_input(int64_t most_ns)
{
    pthread_mutex_lock(&lock);
    struct pollfd socket = awaited();
    pthread_mutex_unlock(&lock);
    poll(&socket, 1, (int)(most_ns / MILLISECOND));
}

static void ask_where(void)
{
    int64_t now = now_ns(), deadline = now + WHERE_PATIENCE_NS;
    for (where = ASKED; where == ASKED && now < deadline; now = now_ns()) {
        if (agent < 0) {
            connect_to_agent(now);
            queue_line("where\n");
        }
        if (agent >= 0 && !flush(now))
            close_socket();
        struct pollfd socket = awaited();
        poll(&socket, 1, WHERE_RETRY_NS / MILLISECOND);
        if (agent >= 0 && !receive(now)) {
            close_socket();
            sleep_ns(where == ASKED ? WHERE_RETRY_NS : 0);
        }
    }
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, link_drop_in_child); }

void link_find_card(bool stay)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_bool found, stayed;
    if (!slice.limits.on_demand || !slice.limits.agent[0] || (stay ? stayed : found))
        return;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    if (!slice.slot && !(stay ? stayed : found)) {
        int moves = 0;
        for (ask_where(); where == MOVED; ask_where()) {
            close_socket();
            if (++moves == MOST_MOVES)
                break;
        }
        where = UNASKED;
        retry_at = 0;
        if (stay && agent >= 0)
            queue_line("gate none 0 0 0 -\n");
        if (!stay || (agent >= 0 && !flush(now_ns())))
            close_socket();
        stayed = stay;
    }
    found = true;
    pthread_mutex_unlock(&lock);
}

void link_hang_up(void)
{
    pthread_mutex_lock(&lock);
    close_socket();
    pthread_mutex_unlock(&lock);
}
