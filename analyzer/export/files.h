/* The files that an export writes. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "common/util/error.h"

int files_join(const char *folder, const char *name, char path[PATH_MAX], struct error *err);

/* A file that is new. */
int files_create(const char *folder, const char *name, FILE **out, struct error *err);

/* Closes it. Returns `outcome` unless that is 0 and a write failed. */
int files_finish(FILE *out, const char *name, int outcome, struct error *err);

/* The plain files of a subfolder, if there is one of that name. */
int files_copy_folder(const char *from, const char *to, const char *name, struct error *err);

/* Writes `folder`, under its last name, as a gzipped tar that names no owner. */
int files_archive(const char *folder, const char *path, struct error *err);

/* With all that is in it. It allocates nothing, so a signal's handler may call it. */
void files_remove(const char *folder);
