#include "analyzer/measures/np/limiter_scope.h"

#include <math.h>

#include "analyzer/measures/np/cnp_gaps.h"

/* By what factor the CNPs that a scope predicts may be off, and must be to rule it out. */
#define FITS_FACTOR 1.15
#define FAILS_FACTOR 1.3

int scope_report(const struct exchange *exchange, const struct limiter_reading *reading,
                 const char *device, struct result *result)
{
    struct topic topic = { "np.limiter_scope", "", NULL, device };
    const char *why = NULL;

    if (reading->outcome != LIMITER_MEASURED || reading->capacity_bound)
        why = "no limiter showed on its own";
    for (enum np_scope scope = 0; !why && scope < LIMITER_SCOPES; scope++) {
        ssize_t cnps = limiter_predict_cnps(exchange, scope, reading->interval_ns.value);
        double factor = exp(fabs(log((double)cnps / (double)exchange->cnp_count)));

        if (cnps < 0)
            return (int)cnps;
        if (scope == reading->scope && factor > FITS_FACTOR)
            why = "no known scope accounts for the number of CNPs";
        else if (scope != reading->scope && factor < FAILS_FACTOR)
            why = "several scopes would give these CNPs; it takes marks on several QPs and senders "
                  "at once";
    }
    if (why)
        result_undetermined(result, topic, textf("%s", why));
    else
        result_choice(result, topic, limiter_scope_names[reading->scope]);
    return 0;
}
