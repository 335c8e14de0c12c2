/* What a diagnosis tested, and what it could not. */
#pragma once

#include "analyzer/result/text.h"

/*
 * A row for each role: the devices and the largest scale that were tested, the keys that were
 * "in_order", "not_judged" for want of a reference, "at_fault" and "not_determined", and, if the
 * role went "untested", why.
 */
json_t *coverage_find(const json_t *root);
