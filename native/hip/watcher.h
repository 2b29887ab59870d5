/* The thread that notes when the process has work on the card, and talks to the agent. */
#pragma once

void watcher_start(void);
