/* What fracspawner.simulator calls to make cards, change them and read their own record. */
#include "card.h"

#include <stdlib.h>

struct record {
    uint64_t at_ns, busy_ns, switching_ns, event_calls, failed_kernel_queries, count;
    struct account accounts[MAX_CLIENTS + DEPARTED];
};

EXPORT size_t sim_file_size(void) { return sizeof(struct card_file); }

EXPORT size_t sim_spec_size(void) { return sizeof(struct spec); }

EXPORT struct card *sim_open(const char *folder, int index) {
    struct card *card = malloc(sizeof *card);
    if (card && card_open(card, folder, index)) return card;
    free(card);
    return NULL;
}

EXPORT struct spec *sim_spec(struct card *card) { return &card->file->spec; }

EXPORT struct counts *sim_counts(struct card *card) { return &card->file->counts; }

EXPORT void sim_record(struct card *card, struct record *record) {
    struct card_file *file = card->file;
    struct timeline timeline;
    card_reap(card);
    schedule_read(card, &timeline);
    record->at_ns = timeline.at_ns;
    record->busy_ns = timeline.busy_ns;
    record->switching_ns = timeline.switching_ns;
    record->event_calls = file->event_calls;
    record->failed_kernel_queries = file->failed_kernel_queries;
    record->count = 0;
    for (uint32_t index = 0; index < timeline.count; index++) {
        struct client *client = &file->clients[index];
        uint64_t total_ns = timeline.lanes[index].delivered_ns;
        uint64_t before_ns = client->delivered_before_ns;
        record->accounts[record->count++] = (struct account){
            client->pid, client->owner ? client->used_bytes : 0, total_ns - MIN(total_ns, before_ns)};
    }
    for (uint64_t index = 0; index < MIN(file->departures, DEPARTED); index++)
        record->accounts[record->count++] = file->departed[index];
}
