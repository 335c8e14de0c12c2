/* Values and intervals as people read them. Every text lies in the arena. */
#pragma once

#include "common/result/json.h"
#include "common/util/member.h"
#include "common/util/text.h"

/* "A to B", "at most B", "at least A" or "". An infinite end is open. */
const char *range_text(double low, double high, const char *unit);

const char *value_text(struct value value, const char *unit);

/* The measurement's interval or bound. */
const char *measurement_range(const struct measurement *measurement);

/* Its value, or failing that its bound. */
const char *measurement_text(const struct measurement *measurement);

/* A setting of that key, in which one value may stand for a word such as "unlimited". */
const char *setting_text(const char *key, struct value setting, const char *unit);

/* An ECN codepoint as a scenario spells it: "ect0". */
const char *ecn_text(unsigned ecn);

/* A cell of a table, or a member of an observed fact. */
#define text_json(...) json_string(textf(__VA_ARGS__))
