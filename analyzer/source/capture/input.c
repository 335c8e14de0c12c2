#include "analyzer/source/capture/input.h"

#include <byteswap.h>
#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "common/util/base.h"

/* zlib reads straight into a buffer that is at least twice its own, and this one stays in cache. */
#define BUFFER_BYTES (128U * 1024)
#define ZLIB_BUFFER_BYTES (BUFFER_BYTES / 4)

#define FRAME_BYTES_MAX (66U * 1024) /* the largest IP packet, with any headers around it */

#define PCAP_MAGIC_HALF 0xa1b2U
#define PCAPNG_SECTION 0x0a0d0d0aU
#define PCAPNG_BYTE_ORDER 0x1a2b3c4dU
#define PCAPNG_INTERFACE 1U
#define PCAPNG_BLOCK_MIN 12U
#define PCAPNG_SNAP_AT 12U

struct capture_input {
    gzFile gz; /* passes through what is not gzip */
    FILE *file;
    pcap_t *pcap;
    enum capture_link link;
    uint32_t snap_bytes;
    bool any_bytes, from_tester;
    frame_taker *take;
    void *context;
    char buffer[BUFFER_BYTES];
};

static uint32_t pcapng_word(const char *start, size_t at)
{
    uint32_t order, word;

    memcpy(&order, start + 8, sizeof(order));
    memcpy(&word, start + at, sizeof(word));
    return order == PCAPNG_BYTE_ORDER ? word : bswap_32(word);
}

/*
 * libpcap refuses a pcapng whose interfaces differ in snap length, as those that mergecap joined
 * often do. So where a file opens with several, each is given 0, which means no limit. Returns
 * whether it did.
 */
static bool lift_snap_lengths(char *start, size_t bytes)
{
    char *previous = NULL;
    bool lifted = false;

    if (bytes < PCAPNG_BLOCK_MIN || pcapng_word(start, 0) != PCAPNG_SECTION)
        return false;
    for (size_t at = 0; at + PCAPNG_SNAP_AT + 4 <= bytes; at += pcapng_word(start, at + 4)) {
        if (pcapng_word(start, at + 4) < PCAPNG_BLOCK_MIN)
            break;
        if (pcapng_word(start, at) != PCAPNG_INTERFACE)
            continue;
        if (previous) {
            memset(previous + PCAPNG_SNAP_AT, 0, 4);
            memset(start + at + PCAPNG_SNAP_AT, 0, 4);
            lifted = true;
        }
        previous = start + at;
    }
    return lifted;
}

static bool names_anytest(const char *start, size_t bytes)
{
    static const char application[] = "Anytest ";

    return bytes >= PCAPNG_BLOCK_MIN && pcapng_word(start, 0) == PCAPNG_SECTION &&
           memmem(start, min_u64(bytes, pcapng_word(start, 4)), application, strlen(application));
}

static ssize_t read_bytes(void *cookie, char *buffer, size_t bytes)
{
    struct capture_input *input = cookie;
    int got = gzread(input->gz, buffer, (unsigned)min_u64(bytes, BUFFER_BYTES));

    if (got > 0 && !input->any_bytes) {
        input->from_tester = names_anytest(buffer, (size_t)got);
        lift_snap_lengths(buffer, (size_t)got);
    }
    input->any_bytes |= got > 0;
    return got;
}

static int zlib_status(struct capture_input *input)
{
    int status;

    gzerror(input->gz, &status);
    return status;
}

/* What went wrong below libpcap, or NULL. */
static const char *stream_fault(struct capture_input *input)
{
    int status;
    const char *message = gzerror(input->gz, &status);
    const char *after_name = strstr(message, ": ");

    if (status == Z_OK || status == Z_BUF_ERROR)
        return NULL;
    if (status == Z_DATA_ERROR)
        return "the gzip data is damaged";
    return after_name ? after_name + 2 : message;
}

/* A capture in a file that can be read twice, if it needs neither zlib nor mending. */
static bool is_plain(struct capture_input *input, int fd)
{
    ssize_t bytes = lseek(fd, 0, SEEK_CUR) ? 0 : pread(fd, input->buffer, BUFFER_BYTES, 0);
    uint32_t magic;

    if (bytes < (ssize_t)PCAPNG_BLOCK_MIN)
        return false;
    memcpy(&magic, input->buffer, sizeof(magic));
    if (magic != PCAPNG_SECTION)
        return magic >> 16 == PCAP_MAGIC_HALF || bswap_32(magic) >> 16 == PCAP_MAGIC_HALF;
    input->from_tester = names_anytest(input->buffer, (size_t)bytes);
    return !lift_snap_lengths(input->buffer, (size_t)bytes);
}

static int open_stream(struct capture_input *input, const char *path, struct error *err)
{
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_set(err, -EIO, "cannot open it: %s", strerror(errno));
    if (isatty(fd)) {
        close(fd);
        return error_set(err, -EINVAL, "it is a terminal; pipe a capture in, or name a file");
    }
    input->gz = gzdopen(fd, "rb");
    if (!input->gz) {
        close(fd);
        return error_set(err, -ENOMEM, "out of memory");
    }
    gzbuffer(input->gz, ZLIB_BUFFER_BYTES);
    input->any_bytes = is_plain(input, fd);
    /* The C library reads its own streams much faster than ours. */
    input->file = input->any_bytes
                      ? fdopen(dup(fd), "r")
                      : fopencookie(input, "r", (cookie_io_functions_t){ .read = read_bytes });
    if (!input->file)
        return error_set(err, -ENOMEM, "out of memory");
    setvbuf(input->file, input->buffer, _IOFBF, sizeof(input->buffer));
    __fsetlocking(input->file, FSETLOCKING_BYCALLER);
    return 0;
}

static int open_pcap(struct capture_input *input, struct error *err)
{
    char reason[PCAP_ERRBUF_SIZE];

    input->pcap =
        pcap_fopen_offline_with_tstamp_precision(input->file, PCAP_TSTAMP_PRECISION_NANO, reason);
    if (input->pcap) {
        input->snap_bytes = (uint32_t)pcap_snapshot(input->pcap);
        return 0;
    }
    if (stream_fault(input))
        return error_set(err, -EIO, "cannot read it: %s", stream_fault(input));
    if (!input->any_bytes && zlib_status(input) == Z_OK)
        return error_set(err, -EINVAL,
                         "it is empty; check that the capture ran and was copied whole");
    return error_set(err, -EINVAL,
                     "not a readable pcap or pcapng capture (%s); unpack any compression but gzip, "
                     "or convert another format with `editcap -F pcapng`",
                     reason);
}

static int choose_link(struct capture_input *input, struct error *err)
{
    int type = pcap_datalink(input->pcap);

    if (type == DLT_EN10MB)
        input->link = CAPTURE_ETHERNET;
    else if (type == DLT_LINUX_SLL)
        input->link = CAPTURE_COOKED_V1;
    else if (type == DLT_LINUX_SLL2)
        input->link = CAPTURE_COOKED_V2;
    else if (type == DLT_RAW || type == DLT_IPV4 || type == DLT_IPV6)
        input->link = CAPTURE_RAW_IP;
    else
        return error_set(
            err, -EINVAL,
            "unsupported link type %d (%s); capture as Ethernet, Linux cooked or raw IP", type,
            capture_input_link_name(input));
    return 0;
}

int capture_input_open(const char *path, struct capture_input **input, struct error *err)
{
    struct capture_input *opened = calloc(1, sizeof(*opened));
    int rc;

    if (!opened)
        return error_set(err, -ENOMEM, "out of memory");
    rc = open_stream(opened, path, err);
    if (!rc)
        rc = open_pcap(opened, err);
    if (!rc)
        rc = choose_link(opened, err);
    if (rc) {
        capture_input_close(opened);
        return rc;
    }
    *input = opened;
    return 0;
}

void capture_input_close(struct capture_input *input)
{
    if (!input)
        return;
    if (input->pcap)
        pcap_close(input->pcap); /* and its file */
    else if (input->file)
        fclose(input->file);
    if (input->gz)
        gzclose(input->gz);
    free(input);
}

/* A damaged length swallows the frames after it, and libpcap then speaks of a truncated file. */
static bool wanted_too_much(struct capture_input *input)
{
    static const char before[] = "tried to read ";
    const char *words = strstr(pcap_geterr(input->pcap), before);

    return words && strtoul(words + strlen(before), NULL, 10) > FRAME_BYTES_MAX;
}

static enum input_status why_it_ended(struct capture_input *input, int pcap_status)
{
    if (stream_fault(input))
        return INPUT_UNREADABLE;
    if (pcap_status == 0)
        return zlib_status(input) == Z_BUF_ERROR ? INPUT_CUT_OFF : INPUT_END;
    return feof(input->file) && !wanted_too_much(input) ? INPUT_CUT_OFF : INPUT_UNREADABLE;
}

static void hand_over(u_char *cookie, const struct pcap_pkthdr *header, const u_char *bytes)
{
    const struct capture_input *input = (const struct capture_input *)cookie;
    struct captured_frame frame = { bytes, header->caplen,
                                    (uint32_t)max_u64(header->len, header->caplen), input->link };

    /* Some tools that cut frames record the cut length as the original one. */
    if (header->len == input->snap_bytes && header->len == header->caplen)
        frame.frame_bytes = FRAME_BYTES_UNKNOWN;
    /* pcap's seconds are unsigned 32 bits, which libpcap extends as if they had a sign. */
    input->take(input->context, &frame,
                (uint32_t)header->ts.tv_sec * NS_PER_S + (uint32_t)header->ts.tv_usec);
}

enum input_status capture_input_read(struct capture_input *input, int most, frame_taker *take,
                                     void *context)
{
    input->take = take;
    input->context = context;
    int status = pcap_dispatch(input->pcap, most, hand_over, (u_char *)input);

    return status > 0 ? INPUT_FRAME : why_it_ended(input, status);
}

bool capture_input_is_from_tester(const struct capture_input *input)
{
    return input->from_tester;
}

const char *capture_input_fault(struct capture_input *input)
{
    const char *fault = stream_fault(input);

    return fault ? fault : pcap_geterr(input->pcap);
}

const char *capture_input_link_name(const struct capture_input *input)
{
    const char *name = pcap_datalink_val_to_description(pcap_datalink(input->pcap));

    return name ? name : "unknown";
}
