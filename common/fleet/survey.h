/*
 * What a command has learnt of a fleet. It is stored as survey.json in the command's folder, from
 * which `anytest analyze FOLDER` makes the verdict, result.json and report.html. Texts are borrowed
 * or in the arena.
 */
#pragma once

#include "common/config/roles.h"
#include "common/util/error.h"
#include "common/util/list.h"

#define SURVEY_FILE "survey.json"
#define FLEET_SETTINGS_FILE "config/settings.cfg" /* beside it: the testbed without its hosts */

struct survey_finding {
    struct survey_finding *next;
    enum role role;
    const char *noun;         /* what the verdict calls it: "NIC", "leaf", "link" */
    const char *device, *key; /* the former as in "gpu017 eth3" */
    const char *summary;      /* follows the device's name: "loses 1% of its packets" */
    const char *evidence, *remedy;
    bool by_harm; /* it rests on harm that was counted, and not on peers */
};

enum survey_state {
    SURVEY_IN_ORDER,
    SURVEY_DOES_NOT_APPLY,
    SURVEY_OPEN,         /* but it allows a clean result */
    SURVEY_NEEDS_ANSWER, /* open, and it forbids one */
    SURVEY_AT_FAULT,
};

/* A key in the command's scope. One that a finding has is at fault, whatever it says here. */
struct survey_key {
    struct survey_key *next;
    const char *key;
    enum survey_state state;
    const char *reason;
};

enum survey_mark {
    MARK_IN_ORDER,
    MARK_UNJUDGED,
    MARK_UNSETTLED,
    MARK_OUTLIER,
};

/* One cell of the picture, which has a tile for each leaf on each rail. */
struct survey_nic {
    const char *host;
    const char *rail; /* the NIC's name, which like hosts share */
    const char *leaf; /* NULL where it is unknown */
    enum survey_mark mark, leaf_mark;
};

/* A host, or one NIC of it, that was not judged. */
struct survey_left_out {
    struct survey_left_out *next; /* the one before */
    const char *host, *nic, *reason;
};

/* Hosts or NICs that were left out for one reason. Any such entry forbids a clean result. */
struct survey_skip {
    struct survey_skip *next;
    const char *hosts; /* a host list */
    const char *nic;   /* NULL: the whole of each */
    size_t count;
    const char *reason; /* a clause: "it is busy" */
};

struct survey {
    const char *command, *testbed, *started;
    bool simulated;
    /* Clauses of the verdict, as in analyzer/core/result.h; each may be NULL. */
    const char *headline, *undecided, *harm;
    struct survey_finding *findings; /* the worst first */
    struct survey_key *keys;
    struct survey_left_out *left_out; /* survey_save() groups them */
    struct survey_skip *skipped;      /* those groups, from survey_load() */
    struct text_list *warnings;
    const char *next_command; /* from handover_write(), or NULL */
    json_t *facts;            /* an object of plain values, which becomes `about`; or NULL */
    struct survey_nic *nics;  /* in the order in which they are drawn */
    size_t nic_count;
};

/* `nic` is NULL for the whole host. */
void survey_leave_out(struct survey *survey, const char *host, const char *nic, const char *reason);

int survey_save(const struct survey *survey, const char *folder, struct error *err);

/* All but `nics`, in whose place `picture` gets [{rail, leaf, mark, hosts, marked}]. */
int survey_load(const char *folder, struct survey *survey, json_t **picture, struct error *err);
