/* The search behind `anytest diagnose`: each device, the symptoms, then each fault's trigger. */
#pragma once

#include "primary/orchestrator/search/search.h"

#define DIAGNOSIS_STEPS_MAX 4096
#define SEARCH_PEERS_MIN 3U         /* with fewer devices, there is no telling what is usual */
#define SEARCH_USUAL_LINK_BPS 100e9 /* the link that the shipped scenarios are written for */
#define SEARCH_PAUSE_TRIAL_NS (10 * NS_PER_MS) /* the least limits.pause for that symptom */
#define SEARCH_ACK_TIMEOUT_TRIAL_NS (150 * NS_PER_MS)

struct diagnosis {
    const struct symptom *symptom; /* NULL: all of them */
    bool roles[DEVICE_ROLES];      /* those to test */
    struct device_range devices[DEVICE_ROLES];
    bool end_to_end; /* whether to try for the symptoms */
    bool hosts;      /* whether the host track may run */
};

/* Returns what it suspected, whether or not that was confirmed. */
struct suspect *search_diagnosis(struct search *search, const struct diagnosis *diagnosis);

/* One role's search, and then a second trial of each parameter that departed in only one. */
void search_fingerprint(struct search *search, enum role role);

/* Whether each of these sender NICs stops when it is paused. It follows the switch's search. */
void search_pause_response(struct search *search, struct device_range senders);

/* The host track, for each host that has one of these sender NICs. */
void search_hosts(struct search *search, struct device_range senders);

/* Something that one trial showed to be wrong. */
struct suspect {
    struct suspect *next;
    const char *key, *device;
    struct value peers; /* the value that it is held against, if that is its peers' */
    enum role role;
    size_t step;
    bool smallest; /* the search made `step` as small as it could */
    /* From search_confirm(): */
    bool confirmed;
    bool adaptive; /* a repetition of `step` said nothing, so it took a fresh search */
    struct trial_size size;
    const char *trigger; /* from search_trigger(), such as "qps >= 48"; or NULL */
};

/* Tests it again. */
void search_confirm(struct search *search, struct suspect *suspect);

/* Finds the fewest senders and QPs and the least MTU with which a confirmed suspect shows. */
void search_trigger(struct search *search, struct suspect *suspect);

/*
 * Tries for the symptom end to end, or for NULL all of them. The loads take in a NIC that is a
 * confirmed suspect, or else the first of `devices`. Returns whether any appeared.
 */
bool search_symptoms(struct search *search, const struct symptom *only,
                     const struct device_range *devices, struct suspect *suspects);
