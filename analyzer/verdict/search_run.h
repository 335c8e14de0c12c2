/* A fingerprint or a diagnosis: many trials, of which the reader wants the parameters alone. */
#pragma once

#include "analyzer/core/result.h"

/* `run` is a trace's run object. */
bool survey_is_survey(const json_t *run);
bool survey_is_diagnosis(const json_t *run);

/* After a trial's measures: notes its scale, and drops the charts that add nothing. */
void survey_leave_trial(struct result *result, const json_t *run);

/* Before the departures: an operator who asks for a symptom's cause has not accepted that cause. */
void survey_question_declared(struct result *result);

/* After the departures, before the verdict. Does nothing for other runs. */
void survey_conclude(struct result *result);

/* Whether the run object's list of that name holds the text. */
bool survey_lists(const json_t *run, const char *list, const char *text);
