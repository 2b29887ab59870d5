#pragma once

/* For a free that may have been of a graph's memory. */
void graphs_note_free(void);
