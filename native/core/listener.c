#include "core/listener.h"

#include <string.h>
#include <sysexits.h>

#include "core/demand.h"
#include "core/link.h"
#include "core/notice.h"
#include "core/slice.h"

#define TICK_NS (100 * MILLISECOND)
/* A checkpoint that has begun will save the user's variables, if it is let finish. */
#define CHECKPOINT_GRACE_NS (30 * SECOND)
/* For a notebook's kernel to pass the sentence on to the cell. */
#define LAST_WORDS_NS (500 * MILLISECOND)

static void end_if_overdue(int64_t now)
{
    char text[TEXT_SIZE];
    demand_lock();
    int64_t grace_ns = demand.checkpointing ? CHECKPOINT_GRACE_NS : 0;
    static int64_t overdue_since;
    bool overdue = demand.state == HOLDS && now < demand.leave_until && now >= demand.leave_by;
    overdue_since = !overdue ? 0 : overdue_since ? overdue_since : now;
    strcpy(text, demand.leave_text);
    demand_unlock();
    if (!overdue || now < overdue_since + grace_ns)
        return;
    notice_print(text[0] ? text : "This process is ended, since its time on the GPU is over.");
    sleep_ns(LAST_WORDS_NS);
    _exit(EX_TEMPFAIL);
}

static void *listen_to_agent(void *unused)
{
    for (;;) {
        demand_note_use(now_ns());
        link_exchange(now_ns());
        end_if_overdue(now_ns());
        link_await_input(TICK_NS);
    }
    return unused;
}

bool listener_start(void)
{
    poke(&demand.used_at, now_ns());
    demand_lock();
    demand_set_state(NONE);
    demand_unlock();
    return start_thread(listen_to_agent, "fracspawn-link");
}
