/*
 * The frames of one pcap, pcapng or ERF file. It is read by hand, because libpcap refuses a pcapng
 * whose interfaces differ, and does not say which of them saw a frame. Safe on any bytes.
 */
#pragma once

#include "analyzer/source/capture/decap.h"
#include "analyzer/source/capture/unpack.h"

#define LINK_TYPE_INFINIBAND 247U

struct stamped_frame {
    struct captured_frame frame;
    uint64_t epoch_ns;
    uint32_t interface;
    bool sent_by_tester;
};

enum reader_status {
    READER_FRAME,
    READER_END,
    READER_CUT_OFF, /* the file ends inside a frame */
    READER_UNREADABLE,
    READER_NO_CAPTURE,
};

struct reader_interface {
    const struct known_link *link; /* NULL: it is not one that we read */
    uint32_t link_type, snap_bytes;
    uint64_t ticks_per_s, offset_ns;
};

/* Starts zeroed. */
struct reader {
    enum reader_status status;
    const char *fault;      /* after READER_UNREADABLE */
    const char *link_names; /* of the frames so far, or NULL */
    bool from_tester;       /* `anytest run --pcap` wrote the file */
    uint64_t unit_ns;       /* the coarsest of the frames' timestamps can tell no less */
    uint64_t frames;
    uint64_t foreign_frames; /* skipped, since their link type is not one that we read */
    uint32_t foreign_type;
    /* Private: */
    bool (*next)(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped);
    bool big_endian, mixes_links;
    uint32_t head_bytes;
    unsigned links_seen;
    GArray *interfaces;
    uint32_t first_interface; /* of the section */
    uint64_t latest_ns;
};

/* The frame is valid until the next call. When it returns false, `status` says why. */
bool reader_next(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped);

/* Leaves it zeroed. */
void reader_clear(struct reader *reader);
