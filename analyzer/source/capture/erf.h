/* Endace's ERF records, which come in a file of their own or inside a pcap or a pcapng. */
#pragma once

#include "analyzer/source/capture/reader.h"

#define ERF_HEAD_BYTES 16U

enum erf_content {
    ERF_UNKNOWN,
    ERF_ETHERNET,
    ERF_IP,
    ERF_INFINIBAND,
    ERF_NO_FRAME,
};

/* ERF has no magic number, so a file's first record has to make sense. */
bool erf_is_likely(const uint8_t *head);

/*
 * Replaces a record of Ethernet or IP by its frame. It also takes the record's timestamp, which is
 * the card's, and finer than that of any file around it.
 */
enum erf_content erf_unwrap(struct stamped_frame *stamped);
