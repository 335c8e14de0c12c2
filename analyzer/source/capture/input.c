#include "analyzer/source/capture/input.h"

#include <byteswap.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util/base.h"

#define FRAME_BYTES_MAX (66U * 1024) /* the largest IP packet, with any headers around it */

#define PCAPNG_SECTION 0x0a0d0d0aU
#define PCAPNG_BYTE_ORDER 0x1a2b3c4dU
#define PCAPNG_INTERFACE 1U
#define PCAPNG_BLOCK_MIN 12U
#define PCAPNG_SNAP_AT 12U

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

/* Takes a file's first bytes. Returns whether it changed them. */
static bool prepare_start(struct capture_input *input, char *start, size_t bytes)
{
    static const char application[] = "Anytest ";

    input->any_bytes = true;
    if (bytes < PCAPNG_BLOCK_MIN || pcapng_word(start, 0) != PCAPNG_SECTION)
        return false;
    input->from_tester =
        memmem(start, min_u64(bytes, pcapng_word(start, 4)), application, strlen(application));
    return lift_snap_lengths(start, bytes);
}

static ssize_t read_through_zlib(void *cookie, char *buffer, size_t bytes)
{
    struct capture_input *input = cookie;
    int got = gzread(input->gz, buffer, (unsigned)min_u64(bytes, INPUT_BUFFER_BYTES));

    if (got > 0 && !input->any_bytes)
        prepare_start(input, buffer, (size_t)got);
    return got;
}

/*
 * The C library reads its own streams much faster than ours, and the benchmark's row `pcap` needs
 * that. So a file that is not gzipped, and needs no change, goes to libpcap as it is.
 */
static FILE *open_stream(struct capture_input *input, int fd)
{
    char *start = input->buffer;
    ssize_t bytes = lseek(fd, 0, SEEK_CUR) ? 0 : pread(fd, start, INPUT_BUFFER_BYTES, 0);

    if (bytes > 0 && memcmp(start, "\x1f\x8b", 2) != 0 &&
        !prepare_start(input, start, (size_t)bytes))
        return fdopen(fd, "r");
    input->any_bytes = false;
    input->gz = gzdopen(fd, "rb");
    gzbuffer(input->gz, INPUT_BUFFER_BYTES / 4);
    return fopencookie(input, "r", (cookie_io_functions_t){ .read = read_through_zlib });
}

/* Sets `fault` if something went wrong below libpcap. Returns whether the gzip data is cut off. */
static bool check_zlib(struct capture_input *input)
{
    int status = Z_OK;
    const char *message = gzerror(input->gz, &status);

    if (status == Z_DATA_ERROR)
        input->fault = "the gzip data is damaged";
    else if (status != Z_OK && status != Z_BUF_ERROR) /* the message starts with the descriptor */
        input->fault = strstr(message, ": ") ? strstr(message, ": ") + 2 : message;
    return status == Z_BUF_ERROR;
}

static int explain_refusal(struct capture_input *input, const char *reason, struct error *err)
{
    bool cut_off = check_zlib(input);

    if (input->fault)
        return error_set(err, -EIO, "cannot read it: %s", input->fault);
    if (!input->any_bytes && !cut_off)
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
    const char *name = pcap_datalink_val_to_description(type);

    input->link_name = name ? name : "unknown";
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
            input->link_name);
    return 0;
}

int capture_input_open(struct capture_input *input, const char *path, struct error *err)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    char reason[PCAP_ERRBUF_SIZE];

    if (fd < 0)
        return error_set(err, -EIO, "cannot open it: %s", strerror(errno));
    if (isatty(fd)) {
        close(fd);
        return error_set(err, -EINVAL, "it is a terminal; pipe a capture in, or name a file");
    }
    FILE *file = open_stream(input, fd);

    if (!file)
        return error_set(err, -EIO, "cannot read it: %s", strerror(errno));
    setvbuf(file, input->buffer, _IOFBF, sizeof(input->buffer));
    __fsetlocking(file, FSETLOCKING_BYCALLER);
    input->pcap =
        pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, reason);
    if (!input->pcap) {
        fclose(file);
        return explain_refusal(input, reason, err);
    }
    input->snap_bytes = (uint32_t)pcap_snapshot(input->pcap);
    return choose_link(input, err);
}

void capture_input_close(struct capture_input *input)
{
    if (input->pcap)
        pcap_close(input->pcap); /* and its file */
    gzclose(input->gz);
}

/* A damaged length swallows the frames after it, and libpcap then speaks of a truncated file. */
static bool wanted_too_much(const char *message)
{
    static const char before[] = "tried to read ";
    const char *words = strstr(message, before);

    return words && strtoul(words + strlen(before), NULL, 10) > FRAME_BYTES_MAX;
}

enum input_status capture_input_read(struct capture_input *input, int most, pcap_handler take,
                                     u_char *context)
{
    int count = pcap_dispatch(input->pcap, most, take, context);

    if (count > 0)
        return INPUT_FRAME;
    bool cut_off = check_zlib(input);

    if (input->fault)
        return INPUT_UNREADABLE;
    if (count == 0)
        return cut_off ? INPUT_CUT_OFF : INPUT_END;
    input->fault = pcap_geterr(input->pcap);
    return feof(pcap_file(input->pcap)) && !wanted_too_much(input->fault) ? INPUT_CUT_OFF
                                                                          : INPUT_UNREADABLE;
}
