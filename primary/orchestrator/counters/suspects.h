/* What counters and settings say against NICs. The triage and the doctor both ask here. */
#pragma once

#include "common/config/parameters.h"
#include "common/util/list.h"
#include "primary/orchestrator/counters/census.h"

/* The worst first. Each can explain only later ones. */
enum rule_id {
    RULE_PCIE,
    RULE_FLAPS,
    RULE_LINK_ERRORS,
    RULE_ICRC,
    RULE_CLASS,
    RULE_PAUSING,
    RULE_PAUSED,
    RULE_DISCARDS,
    RULE_SEQUENCE,
    RULE_TIMEOUTS,
    RULE_UNMARKED_CNPS,
    RULE_DCQCN,
    RULE_BOND,
    RULE_FIRMWARE,
    RULE_SETTINGS,
    RULES,
};

struct rule {
    const char *check;           /* its row in the doctor's report */
    const char *key;             /* NULL: that of `parameter` */
    enum parameter_id parameter; /* see rule_key() */
    const char *in_many;         /* follows "12 NICs": "pause their switches" */
    const char *needs;           /* follows "the input has no" */
    unsigned explains;           /* a bit for each rule */
    const char *remedy;
};

extern const struct rule rules[RULES];

static inline const char *rule_key(enum rule_id rule)
{
    return rules[rule].key ? rules[rule].key : parameter_key(rules[rule].parameter);
}

struct nic_suspect {
    struct nic *nic;
    enum rule_id rule;
    const char *summary, *evidence; /* a predicate, and sentences */
    double weight;                  /* orders those of one rule */
    bool by_rdma;                   /* the evidence is the RDMA device's, and not the interface's */
    bool stands_out;                /* from peers */
    bool common;                    /* most of the NICs are like it */
    const char *context;            /* sentences that end the evidence; or NULL */
    const char *device;             /* "gpu017 eth3" */
};

struct suspects {
    GPtrArray *nics;
    GArray *list; /* the worst first; what another explains has become its evidence */
    size_t judged[RULES];
    const char *unsettled[RULES]; /* why something that was seen could not be judged; or NULL */
    struct text_list *remarks;
};

/* `declared` may be NULL. It says whether DCQCN is meant to be on. Close it before asking again. */
void suspects_find(struct suspects *suspects, const struct census *census,
                   const struct declared *declared);

void suspects_close(struct suspects *suspects);

#define EACH_SUSPECT(item, suspects) EACH_OF (struct nic_suspect, item, (suspects)->list)

/* What its PCIe link can carry, in bit/s; 0 if that is unknown. */
double nic_pcie_bps(const struct nic *nic);
