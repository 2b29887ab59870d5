/* The slice's share of the card's time: one budget for all of its processes.
 *
 * The budget is a moment, until which the time used so far is paid for. Using the card moves it on
 * by that time over the share. Work takes a ticket, the moment as it found it, and starts when the
 * clock gets there. So processes are served in order, none can starve, and no wait is endless.
 */
#pragma once

#include "core/base.h"

bool budget_is_capped(void);

/* Amounts are the card's time. A charge returns its ticket. */
int64_t budget_charge(int64_t used_ns, int64_t now);
void budget_refund(int64_t unused_ns);

/* How long the slice takes to earn this much of the card's time. */
int64_t budget_time_to_earn(int64_t used_ns, int64_t now);

/* How long until a ticket is due. Refunds bring that forward. */
int64_t budget_wait_ns(int64_t ticket, int64_t now);

/* The card's time that the slice has in hand. Negative for a debt. */
int64_t budget_credit_ns(int64_t now);

/* Lets a slice with `burst` use this share for a second. */
void budget_allow(int64_t share_bp, int64_t now);
