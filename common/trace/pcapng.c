#include "common/trace/pcapng.h"

#include <errno.h>
#include <string.h>

#define BYTE_ORDER_MAGIC 0x1a2b3c4dU
#define LINK_ETHERNET 1
#define NANOSECOND_DIGITS 9
#define BLOCK_FRAMING_BYTES 12U
#define TEXT_MAX 400U

enum block_type {
    BLOCK_INTERFACE = 1,
    BLOCK_FRAME = 6,
    BLOCK_SECTION = 0x0a0d0d0a
};

enum option_code {
    OPTION_END = 0,
    OPTION_COMMENT = 1,
    OPTION_INTERFACE_NAME = 2,
    OPTION_FRAME_FLAGS = 2,
    OPTION_APPLICATION = 4,
    OPTION_RESOLUTION = 9,
};

enum frame_direction {
    INBOUND = 1,
    OUTBOUND = 2
};

struct frame_head {
    uint32_t type, size, interface, time_high, time_low, captured_bytes, frame_bytes;
};

struct frame_tail {
    uint16_t flags_code, flags_size;
    uint32_t flags, end_of_options, size;
};

struct block_body {
    uint32_t size;
    uint8_t bytes[3 * TEXT_MAX]; /* zero beyond `size` */
};

static uint32_t padding(size_t size)
{
    return (uint32_t)(-size & 3);
}

static void add(struct block_body *body, const void *bytes, size_t size)
{
    memcpy(body->bytes + body->size, bytes, size);
    body->size += (uint32_t)size + padding(size);
}

static void add_option(struct block_body *body, enum option_code code, const void *value,
                       size_t size)
{
    add(body, (uint16_t[]){ (uint16_t)code, (uint16_t)size }, 4);
    add(body, value, size);
}

static void add_text(struct block_body *body, enum option_code code, const char *text)
{
    add_option(body, code, text, min_u64(strlen(text), TEXT_MAX));
}

static size_t put_block(FILE *out, enum block_type type, struct block_body *body)
{
    add_text(body, OPTION_END, "");
    uint32_t head[] = { type, body->size + BLOCK_FRAMING_BYTES };

    fwrite(head, sizeof(head), 1, out);
    fwrite(body->bytes, body->size, 1, out);
    fwrite(&head[1], sizeof(head[1]), 1, out);
    return head[1];
}

size_t pcapng_put_section(FILE *out, const char *comment)
{
    struct block_body body = { 0 };

    add(&body, &(uint32_t){ BYTE_ORDER_MAGIC }, 4);
    add(&body, (uint16_t[]){ 1, 0 }, 4); /* the version */
    add(&body, &(int64_t){ -1 }, 8);     /* the length is not told */
    add_text(&body, OPTION_COMMENT, comment);
    add_text(&body, OPTION_APPLICATION, "Anytest " ANYTEST_VERSION);
    return put_block(out, BLOCK_SECTION, &body);
}

size_t pcapng_put_interface(FILE *out, const char *host, const char *port)
{
    struct block_body body = { 0 };
    char name[TEXT_MAX];

    snprintf(name, sizeof(name), "%s:%s", host, port);
    add(&body, (uint16_t[]){ LINK_ETHERNET, 0 }, 4);
    add(&body, &(uint32_t){ PCAPNG_FRAME_MAX }, 4);
    add_text(&body, OPTION_INTERFACE_NAME, name);
    add_option(&body, OPTION_RESOLUTION, &(uint8_t){ NANOSECOND_DIGITS }, 1);
    return put_block(out, BLOCK_INTERFACE, &body);
}

uint32_t pcapng_frame_size(const struct pcapng_frame *frame)
{
    return (uint32_t)(sizeof(struct frame_head) + sizeof(struct frame_tail)) +
           frame->captured_bytes + padding(frame->captured_bytes);
}

void pcapng_put_frame(FILE *out, const struct pcapng_frame *frame)
{
    struct frame_head head = { BLOCK_FRAME,
                               pcapng_frame_size(frame),
                               frame->interface,
                               (uint32_t)(frame->time_ns >> 32),
                               (uint32_t)frame->time_ns,
                               frame->captured_bytes,
                               frame->frame_bytes };
    struct frame_tail tail = { OPTION_FRAME_FLAGS, sizeof(tail.flags),
                               frame->sent ? OUTBOUND : INBOUND, OPTION_END, head.size };

    fwrite(&head, sizeof(head), 1, out);
    fwrite(frame->bytes, 1, frame->captured_bytes, out);
    fwrite("\0\0", 1, padding(frame->captured_bytes), out);
    fwrite(&tail, sizeof(tail), 1, out);
}

/* Leaves the stream after the head of the next frame. */
static int find_frame(FILE *in, struct frame_head *head)
{
    for (;;) {
        size_t got = fread(head, 1, sizeof(*head), in);

        if (got < sizeof(*head))
            return got || ferror(in) ? -EBADMSG : 0;
        if (head->type == BLOCK_FRAME)
            return 1;
        if ((head->type != BLOCK_SECTION && head->type != BLOCK_INTERFACE) ||
            head->size < sizeof(*head) || fseek(in, (long)(head->size - sizeof(*head)), SEEK_CUR))
            return -EBADMSG;
    }
}

int pcapng_get_frame(FILE *in, struct pcapng_frame *frame, uint8_t bytes[PCAPNG_FRAME_MAX])
{
    struct frame_head head;
    struct frame_tail tail;
    int rc = find_frame(in, &head);

    if (rc <= 0)
        return rc;
    size_t stored = (size_t)head.captured_bytes + padding(head.captured_bytes);

    if (stored > PCAPNG_FRAME_MAX || head.captured_bytes > head.frame_bytes ||
        head.size != sizeof(head) + stored + sizeof(tail) ||
        fread(bytes, 1, stored, in) != stored || fread(&tail, sizeof(tail), 1, in) != 1)
        return -EBADMSG;
    *frame = (struct pcapng_frame){
        .time_ns = (uint64_t)head.time_high << 32 | head.time_low,
        .interface = head.interface,
        .frame_bytes = head.frame_bytes,
        .captured_bytes = head.captured_bytes,
        .sent = tail.flags == OUTBOUND,
        .bytes = bytes,
    };
    return 1;
}
