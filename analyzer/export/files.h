/* The files that an export writes. */
#pragma once

#include <stdio.h>

#include "common/util/error.h"

/* Writes a new file by calling `put`, and checks the stream. Messages call the file `name`. */
typedef int file_writer(const void *context, FILE *out, struct error *err);
int files_write(const char *path, const char *name, file_writer *put, const void *context,
                struct error *err);

/* Copies the plain files of the subfolder `name`, if there is one. */
int files_copy_subfolder(const char *from, const char *to, const char *name, struct error *err);

/* A file_writer: the folder at that path, under its last name, as a gzipped tar with no owners. */
int files_put_archive(const void *folder, FILE *out, struct error *err);

/* Removes the tree at `name`, in a folder or AT_FDCWD. A signal's handler may call it. */
void files_remove(int parent_fd, const char *name);
