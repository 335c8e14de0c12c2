/* A result in each of its forms. */
#pragma once

#include <stdio.h>

#include "analyzer/core/result.h"

#define REPORT_JSON_NAME "result.json"
#define REPORT_HTML_NAME "report.html"
#define REPORT_JUNIT_NAME "junit.xml"
#define REPORT_CSV_NAME "sweep.csv"

/* It lies in the arena. */
json_t *report_as_json(const struct result *result);

/* These return 0 or -ENOMEM; the caller checks the stream. */
int report_json(const struct result *result, FILE *out);
int report_html(const struct result *result, FILE *out);
int report_junit(const struct result *result, FILE *out);
int report_sweep_csv(const struct result *result, FILE *out);

void report_terminal(const struct result *result, FILE *out);

/* Fails if `folder` holds an earlier result, or is not a folder. It need not exist. */
int report_check_unused(const char *folder, struct error *err);

/* Writes its files, each whole or not at all. Without `replace`, it makes the folder too. */
int report_save(const struct result *result, const char *folder, bool replace, struct error *err);
