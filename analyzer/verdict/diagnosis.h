/* From a diagnosis's trials to confirmed findings with triggers, and to its verdict. */
#pragma once

#include "analyzer/core/result.h"

/* Devices and scales may rightly differ: the run shows a key's faulty value, or else its best. */
void diagnosis_choose_figures(struct result *result);

void diagnosis_conclude(struct result *result);
