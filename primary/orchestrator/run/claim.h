/* What no two runs may share: a name and a folder. */
#pragma once

#include "common/util/runtime.h"

/*
 * Takes `wanted`, or a fresh name if that is NULL. Returns a descriptor that holds the name until
 * it is closed or we die.
 */
int claim_name(const char *wanted, char name[RUNTIME_NAME_MAX], struct error *err);

/*
 * Takes `wanted`, which must be new or empty, or runs/DATE-TITLE if that is NULL, and makes the
 * subfolders of a run in it. `folder` becomes its absolute path.
 */
int claim_folder(const char *wanted, const char *title, char folder[PATH_MAX], struct error *err);
