/*
 * A piece of a file as the text of a control message: gzipped, in base64. For one thread only.
 *
 * Records come home this way, and not by rsync, because of three limits that
 * docs/reference/cluster.md states: a run takes one ssh connection to each host; it takes one Slurm
 * task on each node, and outside an allocation a second would queue behind the first; and a host
 * that has this build installed needs no rsync.
 */
#pragma once

#include <sys/types.h>

#include "common/util/base.h"

#define FILE_CHUNK_BYTES_MAX ((size_t)1 << 20)

/* Free the text. */
char *file_chunk_pack(const uint8_t *bytes, size_t count);

/* Returns the count of bytes, or -EBADMSG if the text was damaged. */
ssize_t file_chunk_unpack(const char *text, uint8_t bytes[FILE_CHUNK_BYTES_MAX]);
