#include "common/config/symptoms.h"

#include <string.h>

const struct symptom symptoms[SYMPTOM_COUNT] = {
    [SYMPTOM_COLLAPSE] = { "collapse", "symptom.collapse", "collapse", "e2e.goodput", "bit/s",
                           "the goodput", 0.15 },
    [SYMPTOM_UNFAIRNESS] = { "unfairness", "symptom.unfairness", "unfairness", "e2e.jain_senders",
                             "", "Jain's index of the senders", 0.08 },
    [SYMPTOM_LATENCY] = { "latency", "symptom.latency", "latency", "victim.p50_after", "ns",
                          "a small message's median time", 0.25 },
    [SYMPTOM_PAUSE] = { "pause", "symptom.pause", "pausing", "e2e.paused_share", "",
                        "the share of the time that the senders were paused", 0.15 },
    [SYMPTOM_SLOW] = { "slow", "symptom.slow", "slowness", "e2e.goodput", "bit/s", "the goodput",
                       0.15 },
};

const struct symptom *symptom_named(const char *name)
{
    for (const struct symptom *symptom = symptoms; symptom < symptoms + SYMPTOM_COUNT; symptom++)
        if (!strcmp(name, symptom->name))
            return symptom;
    return NULL;
}
