/* The doctor's findings, one row for each check. They lie in the arena. */
#pragma once

#include "common/util/base.h"
#include "common/util/list.h"

enum check_outcome {
    CHECK_OK,
    CHECK_NOTE,   /* worth knowing, and no fault */
    CHECK_WARN,   /* tests run, but may show less */
    CHECK_FAIL,   /* some tests cannot run */
    CHECK_BLOCKS, /* a failure that leaves its subject of no use at all */
};

struct check_row {
    struct check_row *next;
    const char *name;
    const char *subject; /* a port, NIC or path; "" for the host itself */
    enum check_outcome outcome;
    const char *detail, *remedy; /* the latter may be NULL */
};

struct check_list {
    struct check_row *rows, *last;
    /* For the rows that are added next: */
    const char *subject; /* NULL: the host itself */
    bool optional;       /* no testbed asks for the subject, so a failure is only a warning */
};

void check_add(struct check_list *checks, enum check_outcome outcome, const char *name,
               const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Adds a paragraph to the last row's remedy. Commands go in backquotes. */
void check_remedy(struct check_list *checks, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* "ok", "note", "warn" or "fail". */
const char *check_outcome_name(enum check_outcome outcome);

/* [{check, subject, outcome, detail, blocks, remedy}] */
json_t *check_list_json(const struct check_list *checks);
