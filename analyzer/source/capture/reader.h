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

/* The format in which reader_next_usual() may read the next frame, if any. */
enum reader_usual {
    USUAL_NONE,
    USUAL_PCAP,
    USUAL_PCAPNG,
};

struct reader_interface {
    const struct known_link *link; /* NULL: it is not one that we read */
    enum capture_link frame_link;
    uint32_t number; /* in the file */
    uint32_t link_type, snap_bytes;
    uint64_t ticks_per_s, offset_ns;
    uint64_t tick_ns; /* 0 if that is no whole number */
    bool usual;       /* further frames of it tell the reader nothing new */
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
    enum reader_usual usual;
    bool big_endian, mixes_links;
    uint32_t head_bytes;
    unsigned links_seen;
    GArray *interfaces;
    struct reader_interface *section; /* the last of them, which the frames now come from */
    uint32_t section_interfaces;
    uint64_t latest_ns;
};

/* The frame is valid until the next call. When it returns false, `status` says why. */
bool reader_next(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped);

/*
 * Reads on while the frames need no refill and came before `until_ns`; see reader_usual.c. Returns
 * how many it read. They are valid for as long as the frame before them.
 */
size_t reader_next_usual(struct reader *reader, struct unpacker *in, uint64_t until_ns,
                         struct stamped_frame *frames, size_t most);

/* Leaves it zeroed. */
void reader_clear(struct reader *reader);
