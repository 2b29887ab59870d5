#include "core/attach.h"

#include <stdio.h>
#include <string.h>

#include "core/interrupt.h"
#include "core/link.h"
#include "core/notice.h"
#include "core/slice.h"
#include "core/vendor.h"

#define AGENT_SILENCE_NS (30 * SECOND)
/* An answer wakes a waiting thread at once. This is for an interrupt that another thread takes. */
#define NAP_NS (50 * MILLISECOND)
#define NEW_FIGURES_EVERY_NS (10 * SECOND)
/* A notebook's kernel gathers output for a fifth of a second before it sends any. */
#define LEND_INTERPRETER_NS SECOND
#define LONGEST_PAUSE_NS (30 * SECOND)

/* What the present wait has printed. */
static char printed[TEXT_SIZE];
static int64_t printed_at;

/* Begins a wait, or joins the one that there is. */
static uint64_t join_ask(void)
{
    if (demand.state == NONE || demand.state == PARKED) {
        demand.ask++;
        demand.waiters = 0;
        demand.heard_at = now_ns();
        demand.news[0] = printed[0] = '\0';
        demand_set_state(demand.state == NONE ? WANTS : WAKES);
    }
    demand.waiters++;
    return demand.ask;
}

static void leave_ask(uint64_t ask)
{
    if (ask == demand.ask && --demand.waiters == 0 && demand_is_asking())
        demand_set_state(demand.state == WANTS ? NONE : PARKED);
}

static bool has_same_words(const char *one, const char *other)
{
    for (;; one++, other++) {
        one += strspn(one, "0123456789");
        other += strspn(other, "0123456789");
        if (*one != *other || !*one)
            return *one == *other;
    }
}

static bool has_news(int64_t now)
{
    if (!demand.news[0] || strcmp(demand.news, printed) == 0)
        return false;
    return !has_same_words(demand.news, printed) || now > printed_at + NEW_FIGURES_EVERY_NS;
}

struct wait {
    uint64_t ask;
    int64_t began_at;
    void *interpreter;
};

static void print_news(int64_t now)
{
    char text[TEXT_SIZE];
    strcpy(text, strcpy(printed, demand.news));
    printed_at = now;
    demand_unlock();
    notice_print(text);
    demand_lock();
}

/* Any waiting thread may be the one that has the interpreter, whichever of them printed. */
static void share_interpreter(struct wait *wait, int64_t now)
{
    int64_t until = printed[0] ? printed_at + LEND_INTERPRETER_NS : 0;
    if (!wait->interpreter && now < until) {
        wait->interpreter = notice_lend_interpreter();
    } else if (wait->interpreter && now >= until) {
        demand_unlock();
        notice_take_back_interpreter(wait->interpreter);
        wait->interpreter = NULL;
        demand_lock();
    }
}

static bool is_unanswered(uint64_t ask)
{
    return ask == demand.ask && (demand_is_asking() || demand.state == RESTORING);
}

static enum verdict await_answer(struct wait *wait)
{
    while (is_unanswered(wait->ask)) {
        int64_t now = now_ns();
        if (interrupt_moment() > wait->began_at)
            return UNAVAILABLE;
        if (demand_is_asking() && now > demand.heard_at + AGENT_SILENCE_NS) {
            demand_fail_ask(UNAVAILABLE, "The GPU's agent has not answered for 30 seconds. Try "
                                         "again, and tell your admin if this goes on.");
            break;
        }
        if (has_news(now))
            print_news(now);
        share_interpreter(wait, now_ns());
        if (is_unanswered(wait->ask))
            demand_await_change(NAP_NS);
    }
    return demand.failed_ask >= wait->ask ? demand.failed_as : ADMITTED;
}

/* Needs the lock, and lets go of it meanwhile. After ADMITTED the state must be looked at anew. */
static enum verdict ask_agent(int64_t began_at)
{
    interrupt_watch();
    struct wait wait = {.ask = join_ask(), .began_at = began_at};
    demand_unlock();
    link_exchange(now_ns());
    demand_lock();
    enum verdict verdict = await_answer(&wait);
    leave_ask(wait.ask);
    char failure[TEXT_SIZE] = "";
    if (demand.failed_ask >= wait.ask) {
        strcpy(failure, demand.failure);
        demand.failure[0] = '\0';
    }
    demand_unlock();
    link_exchange(now_ns());
    notice_print(failure);
    notice_take_back_interpreter(wait.interpreter);
    demand_lock();
    return verdict;
}

enum verdict attach_begin_taking(void)
{
    int64_t began_at = now_ns();
    enum verdict verdict = ADMITTED;
    demand_lock();
    demand.takers++;
    while (verdict == ADMITTED && demand.state != HOLDS)
        verdict = ask_agent(began_at);
    demand.takers -= verdict != ADMITTED;
    demand_unlock();
    return verdict;
}

void attach_end_taking(void)
{
    demand_lock();
    demand.takers--;
    demand_announce();
    demand_unlock();
    attach_let_go_if_empty();
}

static bool may_let_go(void)
{
    return demand.state == HOLDS && !demand.takers && !demand.parking && !demand.lost &&
           !atomic_load(&slice.slot->bytes);
}

void attach_let_go_if_empty(void)
{
    demand_lock();
    bool empty = may_let_go();
    while (empty) {
        /* A context may come while the driver is being asked. That is a change, so ask again. */
        uint32_t changes = demand.changes;
        demand_unlock();
        empty = !vendor_has_context();
        demand_lock();
        empty = empty && may_let_go();
        if (empty && changes == demand.changes) {
            demand_set_state(NONE);
            break;
        }
    }
    demand_unlock();
    if (empty)
        link_exchange(now_ns());
}

/* The runtime has private ways to bring a context up. Its first use then waits instead. */
static enum verdict admit_without_slice(enum call_kind kind)
{
    if (kind != USES_CARD || !vendor_has_context())
        return ADMITTED;
    enum verdict verdict = attach_begin_taking();
    if (verdict == ADMITTED)
        attach_end_taking();
    return verdict;
}

/* Needs the lock. Returns once there is something new to look at. */
static enum verdict wait_outside(enum call_kind kind, int64_t began_at)
{
    enum verdict verdict = ADMITTED;
    this_caller->depth = 0;
    if (kind == USES_CARD && !demand.parking) {
        verdict = ask_agent(began_at);
    } else {
        interrupt_watch();
        demand_await_change(NAP_NS);
        if (kind == USES_CARD && interrupt_moment() > began_at)
            verdict = UNAVAILABLE;
    }
    this_caller->depth = 1;
    if (kind == USES_CARD)
        this_caller->used = true;
    return verdict;
}

static void explain_loss(void)
{
    static _Atomic int64_t explain_at;
    if (now_ns() < explain_at)
        return;
    explain_at = now_ns() + NEW_FIGURES_EVERY_NS;
    notice_print("The driver has lost this process's GPU memory. Save what you need from the CPU, "
                 "and restart the kernel or program.");
}

COLD enum verdict attach_admit(enum call_kind kind)
{
    if (this_caller->depth > 1)
        return ADMITTED;
    int64_t began_at = now_ns();
    enum verdict verdict = ADMITTED;
    demand_lock();
    while (verdict == ADMITTED) {
        bool parked = demand.state == PARKED || demand.state == WAKES;
        if ((parked || demand.lost) && kind == SPARES_CARD) {
            this_caller->parked_calls++;
            verdict = LEFT_PARKED;
        } else if (demand.lost) {
            verdict = LOST;
        } else if (demand.state == NONE || demand.state == WANTS) {
            demand_unlock();
            return admit_without_slice(kind);
        } else if (demand.state == HOLDS && !demand.parking) {
            break;
        } else if (parked && demand.exiting) {
            verdict = EXITING;
        } else {
            verdict = wait_outside(kind, began_at);
        }
    }
    demand_unlock();
    if (verdict == LOST)
        explain_loss();
    return verdict;
}

/* Ends early if another thread has the process woken. */
static void pause_outside(int64_t pause_ns)
{
    int64_t until = now_ns() + pause_ns;
    this_caller->depth = 0;
    demand_lock();
    while (demand.state != HOLDS && !demand.lost && !demand.exiting && now_ns() < until)
        demand_await_change(NAP_NS);
    this_caller->depth = 1;
    demand_unlock();
}

COLD enum verdict attach_insist(void)
{
    for (int64_t pause_ns = SECOND;; pause_ns = earlier(2 * pause_ns, LONGEST_PAUSE_NS)) {
        enum verdict verdict = attach_admit(USES_CARD);
        if (verdict != UNAVAILABLE && verdict != NO_ROOM)
            return verdict;
        notice_print("This call goes on waiting for the GPU, since failing it could crash the "
                     "program. To give up, restart the kernel or kill the program.");
        pause_outside(pause_ns);
    }
}
