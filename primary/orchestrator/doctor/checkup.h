/* The doctor's rows: {check, subject, outcome, detail, remedy, blocks}. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define CHECKUP_TEXT(position) __attribute__((format(printf, position, (position) + 1)))

enum outcome {
    OUTCOME_OK,
    OUTCOME_NOTE,   /* worth knowing, and no fault */
    OUTCOME_WARN,   /* tests run, but may show less */
    OUTCOME_FAIL,   /* some tests cannot run */
    OUTCOME_BLOCKS, /* a failure that leaves its subject of no use at all */
};

struct checkup {
    json_t *rows;
    const char *subject; /* a port, NIC or path; "" for the host itself */
    bool optional;       /* no testbed asks for it, so a failure is only a warning */
};

void checkup_add(struct checkup *checkup, enum outcome outcome, const char *check,
                 const char *format, ...) CHECKUP_TEXT(4);

/* Adds a paragraph to the latest row's remedy. Commands go in backquotes. */
void checkup_remedy(struct checkup *checkup, const char *format, ...) CHECKUP_TEXT(2);

/* Whether some row blocks that subject. */
bool checkup_blocks(const json_t *rows, const char *subject);

/* How many rows have that outcome: "ok", "note", "warn" or "fail". */
size_t checkup_count(const json_t *rows, const char *outcome);
