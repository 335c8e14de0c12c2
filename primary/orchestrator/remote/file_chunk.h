/* A piece of a file as the text of a control message: shuffled by record, gzipped, in base64. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "common/util/base.h"

#define PARCEL_BYTES_MAX ((size_t)1 << 20)

/* A JSON string, or NULL for want of memory. */
json_t *parcel_pack(const uint8_t *bytes, size_t count);

/* Returns the count of bytes, or -EBADMSG if the text was damaged, or -ENOMEM. */
ssize_t parcel_unpack(const char *text, uint8_t bytes[PARCEL_BYTES_MAX]);
