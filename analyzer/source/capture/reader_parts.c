#include "analyzer/source/capture/reader_parts.h"

#include "analyzer/base/text.h"
#include "analyzer/source/capture/erf.h"

#define FRAME_BYTES_MAX (66U * 1024) /* the largest IP packet, with any headers around it */

static const struct known_link {
    uint32_t number;
    enum capture_link link;
    const char *name;
} known_links[] = {
    { 1, CAPTURE_ETHERNET, "Ethernet" },
    { 113, CAPTURE_COOKED_V1, "Linux cooked v1" },
    { 276, CAPTURE_COOKED_V2, "Linux cooked v2" },
    { 101, CAPTURE_RAW_IP, "Raw IP" },
    { 12, CAPTURE_RAW_IP, "Raw IP" },
    { 228, CAPTURE_RAW_IP, "Raw IPv4" },
    { 229, CAPTURE_RAW_IP, "Raw IPv6" },
    { LINK_TYPE_ERF, CAPTURE_ETHERNET, "ERF" },
};

bool reader_give_up(struct reader *reader, const char *fault)
{
    reader->status = READER_UNREADABLE;
    reader->fault = fault;
    return false;
}

/* A damaged length swallows the frames after it, so only a likely one counts as cut off. */
bool reader_run_out(struct reader *reader, const struct unpacker *in, uint32_t wanted_bytes)
{
    if (in->fault)
        return reader_give_up(reader, in->fault);
    if (wanted_bytes > FRAME_BYTES_MAX)
        return reader_give_up(reader,
                              textf("a length of %u bytes reaches past its end", wanted_bytes));
    reader->status = in->at != in->end || in->cut_off ? READER_CUT_OFF : READER_END;
    return false;
}

struct reader_interface *reader_add_interface(struct reader *reader, uint32_t link_type,
                                              uint32_t snap_bytes, uint64_t ticks_per_s)
{
    struct reader_interface added = {
        .number = reader->interfaces->len,
        .link_type = link_type,
        .snap_bytes = snap_bytes,
        .ticks_per_s = ticks_per_s,
        .tick_ns = NS_PER_S % ticks_per_s ? 0 : NS_PER_S / ticks_per_s,
    };

    for (size_t i = 0; i < ARRAY_SIZE(known_links); i++)
        if (known_links[i].number == link_type) {
            added.link = &known_links[i];
            added.frame_link = known_links[i].link;
        }
    g_array_append_val(reader->interfaces, added);
    reader->section = &g_array_index(reader->interfaces, struct reader_interface,
                                     added.number - reader->section_interfaces);
    return &reader->section[reader->section_interfaces++];
}

static bool skip_foreign(struct reader *reader, uint32_t link_type)
{
    reader->foreign_frames++;
    reader->foreign_type = link_type;
    if (!reader->frames && !reader->mixes_links && link_type != LINK_TYPE_ERF)
        reader->status = READER_END;
    return false;
}

static bool deliver_erf(struct reader *reader, struct stamped_frame *stamped)
{
    enum erf_content content = erf_unwrap(stamped);

    if (content == ERF_UNKNOWN || content == ERF_INFINIBAND)
        return skip_foreign(reader, content ? LINK_TYPE_INFINIBAND : LINK_TYPE_ERF);
    return content != ERF_NO_FRAME;
}

static void note_link(struct reader *reader, const struct known_link *link)
{
    reader->links_seen |= 1U << (link - known_links);
    reader->link_names = text_join(reader->link_names, ", ", link->name);
}

bool reader_deliver(struct reader *reader, struct reader_interface *interface,
                    struct stamped_frame *stamped, enum reader_usual usual)
{
    const struct known_link *link = interface->link;

    if (!link)
        return skip_foreign(reader, interface->link_type);
    if (!(reader->links_seen & 1U << (link - known_links)))
        note_link(reader, link);
    if (link->number == LINK_TYPE_ERF)
        return deliver_erf(reader, stamped);
    interface->usual = true;
    reader->usual = reader->big_endian ? USUAL_NONE : usual;
    return true;
}
