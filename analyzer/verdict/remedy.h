/* What to set in order to mend a finding. Anytest itself changes nothing. */
#pragma once

#include "analyzer/verdict/run_facts.h"

struct remedy {
    const struct parameter *parameter;
    struct value value;
    const char *how;
    /* NULL unless the twin has shown that it ends a symptom: */
    const struct twin_check *check;
    const struct twin_attempt *cure;
};

/* What to do about a departure, outside a diagnosis. */
const char *remedy_next_step(const struct parameter *parameter);

/* NULL unless the finding is a parameter's departure. The findings must be settled. */
struct remedy *remedy_of(const struct result *result, const struct finding *finding);

/* One sentence each: what the twin showed of a remedy that has a cure, and what to do. */
const char *remedy_proof(const struct remedy *remedy);
const char *remedy_text(const struct remedy *remedy);
