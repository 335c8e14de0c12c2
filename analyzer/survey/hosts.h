#pragma once

#include <jansson.h>

/* What a diagnosis's host track covered, in the shape of a row of "coverage"; NULL if none ran. */
json_t *hosts_coverage(const json_t *root);

/* That row says all that the expectations of the track's scenarios would. */
void hosts_drop_expectations(json_t *root);
