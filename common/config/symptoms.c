#include "common/config/symptoms.h"

#include <string.h>

#include "common/config/device.h"

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static const struct symptom symptoms[] = {
    { "collapse", "np.cnp_capacity",
      KEYS("np.cnp_interval", "np.limiter_scope", "np.cnp_capacity", "np.cnp_on_nak",
           "np.nak_latency", "rp.first_cut", "rp.decrease_period", "rp.alpha_half_life",
           "rp.increase_period", "rp.byte_reset", "rp.ai_rate", "rp.hai_rate", "rp.min_rate",
           "rp.nak_reaction", "rp.ack_timeout", "cp.rate", "cp.buffer", "cp.kmin", "cp.kmax",
           "cp.pmax", "np.naks_gap", "rp.resumes_at_nak") },
    { "unfairness", "cp.scheduler",
      KEYS("np.cnp_interval", "np.limiter_scope", "np.cnp_capacity", "rp.first_cut",
           "rp.increase_period", "rp.limiter_scope", "cp.scheduler") },
    { "latency", "rp.ets_latency",
      KEYS("np.cnp_interval", "np.nak_latency", "rp.nak_reaction", "rp.ack_timeout",
           "rp.ets_latency", "cp.rate", "cp.kmin", "cp.kmax", "cp.pmax", "cp.mark_point") },
};

const struct symptom *symptom_at(size_t index)
{
    return index < ARRAY_SIZE(symptoms) ? &symptoms[index] : NULL;
}

const struct symptom *symptom_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(symptoms); i++)
        if (!strcmp(name, symptoms[i].name))
            return &symptoms[i];
    return NULL;
}

bool symptom_follows_from(const struct symptom *symptom, const char *key)
{
    for (const char *const *listed = symptom->keys; *listed; listed++)
        if (!strcmp(*listed, key))
            return true;
    return !device_key_help(key);
}
