/* Sentences for the user, on standard error, from a call that waits.
 *
 * A notebook's kernel passes standard error on to the cell from Python threads, which cannot run
 * while the waiting call holds the interpreter's lock. So that lock is lent out after a sentence.
 * It is lent only briefly, since the caller may hold a lock of its own that a borrower then wants.
 */
#pragma once

/* Drops the sentence if standard error would block. */
void notice_print(const char *text);

/* Returns what to take it back with, or NULL if this thread has nothing to lend or no need to. */
void *notice_lend_interpreter(void);
void notice_take_back_interpreter(void *lent);
