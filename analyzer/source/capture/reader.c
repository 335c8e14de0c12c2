#include "analyzer/source/capture/erf.h"
#include "analyzer/source/capture/reader_parts.h"

#include "analyzer/base/text.h"
#include "common/util/base.h"

#define PCAP_MICROSECONDS 0xa1b2c3d4U
#define PCAP_NANOSECONDS 0xa1b23c4dU
#define PCAP_MODIFIED 0xa1b2cd34U /* old Linux builds add 8 bytes to each frame's head */
#define PCAP_FILE_BYTES 24U

static bool next_erf(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    const uint8_t *head = unpack_peek(in, ERF_HEAD_BYTES);
    uint32_t bytes = head ? load_be16(head + 10) : 0;

    if (head && bytes < ERF_HEAD_BYTES)
        return reader_give_up(reader, "an ERF record is shorter than its header");
    if (!head || !(head = unpack_peek(in, bytes)))
        return reader_run_out(reader, in, bytes);
    in->at += bytes;
    interface_set_frame(reader->section, head, bytes, bytes, stamped);
    stamped->epoch_ns = 0;
    return reader_deliver(reader, reader->section, stamped, USUAL_NONE);
}

static bool is_pcap_magic(uint32_t magic)
{
    return magic == PCAP_MICROSECONDS || magic == PCAP_NANOSECONDS || magic == PCAP_MODIFIED;
}

static bool is_pcap(const uint8_t *head)
{
    return is_pcap_magic(load_be32(head)) || is_pcap_magic(bswap_32(load_be32(head)));
}

static bool next_start(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped);

static bool next_pcap(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    const uint8_t *head = unpack_peek(in, reader->head_bytes);

    if (!head)
        return reader_run_out(reader, in, 0);
    uint32_t bytes = pcap_captured_bytes(head, reader->big_endian);

    if (!bytes && is_pcap(head)) /* `cat` has joined two files */
        return next_start(reader, in, stamped);
    if (bytes > CAPTURED_BYTES_MAX)
        return reader_give_up(reader, textf("a frame claims a length of %u bytes", bytes));
    if (!(head = unpack_peek(in, reader->head_bytes + bytes)))
        return reader_run_out(reader, in, bytes);
    in->at += reader->head_bytes + bytes;
    pcap_read_frame(reader->section, head, reader->head_bytes, reader->big_endian, stamped);
    return reader_deliver(reader, reader->section, stamped,
                          reader->head_bytes == PCAP_HEAD_BYTES ? USUAL_PCAP : USUAL_NONE);
}

static bool begin_pcap(struct reader *reader, struct unpacker *in)
{
    const uint8_t *head = unpack_peek(in, PCAP_FILE_BYTES);

    if (!head)
        return reader_run_out(reader, in, 0);
    if (reader->interfaces->len == INTERFACES_MAX)
        return reader_give_up(reader, "it joins too many files");
    in->at += PCAP_FILE_BYTES;
    reader->big_endian = is_pcap_magic(load_be32(head));
    uint32_t magic = word(reader, head), link_type = word(reader, head + 20) & 0xffff;
    uint64_t unit_ns = magic == PCAP_NANOSECONDS ? 1 : NS_PER_US;

    reader->next = next_pcap;
    reader->head_bytes = PCAP_HEAD_BYTES + (magic == PCAP_MODIFIED ? 8 : 0);
    reader->section_interfaces = 0;
    if (link_type != LINK_TYPE_ERF)
        reader->unit_ns = max_u64(reader->unit_ns, unit_ns);
    reader_add_interface(reader, link_type, word(reader, head + 16), NS_PER_S / unit_ns);
    return false;
}

static bool next_start(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    const uint8_t *head = unpack_peek(in, ERF_HEAD_BYTES);
    size_t bytes = unpack_at_hand(in);

    (void)stamped;
    if (bytes >= 4 && is_pcap(in->at))
        return begin_pcap(reader, in);
    if (bytes >= 4 && load_be32(in->at) == PCAPNG_SECTION) {
        reader->next = reader_next_pcapng;
        reader->mixes_links = true;
    } else if (head && erf_is_likely(head)) {
        reader_add_interface(reader, LINK_TYPE_ERF, 0, NS_PER_S);
        reader->next = next_erf;
    } else if (bytes && !in->fault) {
        reader->status = READER_NO_CAPTURE;
    } else {
        reader_run_out(reader, in, 0);
    }
    return false;
}

bool reader_next(struct reader *reader, struct unpacker *in, struct stamped_frame *stamped)
{
    reader->usual = USUAL_NONE;
    if (!reader->next) {
        reader->next = next_start;
        reader->interfaces = g_array_new(FALSE, FALSE, sizeof(struct reader_interface));
    }
    while (reader->status == READER_FRAME)
        if (reader->next(reader, in, stamped)) {
            reader->frames++;
            return true;
        }
    return false;
}

void reader_clear(struct reader *reader)
{
    if (reader->interfaces)
        g_array_unref(reader->interfaces);
    *reader = (struct reader){ 0 };
}
