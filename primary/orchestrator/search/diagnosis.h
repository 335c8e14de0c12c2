/* The search behind `anytest diagnose`: symptom, survey, then each suspect's smallest trigger. */
#pragma once

#include "common/config/parameters.h"
#include "primary/orchestrator/search/search.h"

#define DIAGNOSIS_STEPS_MAX 4096

/* The search's context. */
struct diagnosis {
    const struct symptom *symptom; /* NULL: all of them */
    bool roles[ROLE_E2E];          /* those to test */
    struct {
        uint32_t first, end;
    } devices[ROLE_E2E]; /* of each role, numbered as in a scale */
    bool end_to_end;     /* whether to try for the symptoms */
    bool hosts;          /* whether the host track may run */
};

void search_diagnosis(struct search *search);

/* One role's search, and then a second trial of each parameter that departed in only one. */
void search_fingerprint(struct search *search, enum role role);

/* The host track, for each host that has one of the sender NICs `first` to before `end`. */
void search_hosts(struct search *search, uint32_t first, uint32_t end);

/* Tries for the symptom end to end. False if the search must return. */
bool search_symptom(struct search *search, const struct symptom *symptom);

/* Something that one trial showed to be wrong. */
struct suspect {
    const char *key, *device;
    json_t *peers; /* the value that it is held against, if that is its peers'; borrowed */
    enum role role;
    size_t step;
    bool smallest; /* the search made `step` as small as it could */
};

enum pursuit {
    PURSUIT_PENDING,
    PURSUIT_DROPPED,
    PURSUIT_CONFIRMED
};

/* Tests it again, and with `narrow` then finds the fewest senders and QPs and the least MTU. */
enum pursuit search_pursue(struct search *search, const struct suspect *suspect, bool narrow);
