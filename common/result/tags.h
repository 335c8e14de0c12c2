/* What a search tells the analyzer of a trial's purpose. All zero: nothing. */
#pragma once

#include "common/config/parameters.h"

struct optional_index {
    bool set;
    uint32_t value;
};

/* Among how much a diagnosis first tests a device. */
enum tested_size {
    SIZE_UNSTATED,
    SIZE_SMALLEST, /* only in stored runs of earlier releases */
    SIZE_FULL,     /* the same for every device, so that they can be compared */
};

/* The purpose of each of a diagnosis's loads starts so, also in the list of those skipped. */
#define END_TO_END_PURPOSE "end to end: "

struct trial_tags {
    struct optional_index test;  /* of a suite */
    struct optional_index point; /* of a sweep */
    struct optional_index host;  /* the sender NIC whose host is tested */
    enum tested_size size;
    bool drawn;      /* the report shows its charts */
    bool smallest;   /* the search made it as small as it could */
    bool continues;  /* it adds to the trial before, which ran the same measure */
    bool highest;    /* its load is the most that the tester and the device can carry */
    uint64_t capped; /* a bit for each group whose count of messages only bounds the trial's size */
    /* Of a trial that repeats or bisects a suspected fault; NULL or zero in any other: */
    const char *probe, *device; /* the key, and whose it is */
    struct value peers;         /* the value that it is held against, if that is its peers' */
    const char *varies;         /* "senders", "qps" or "mtu"; NULL in a plain repetition */
    bool lean;                  /* it opens the fewest QPs that can show the fault */
};

/* The size of a trial, as the device under test sees it. */
struct trial_size {
    uint32_t qps, senders, mtu_bytes;
};
