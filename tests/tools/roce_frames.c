/*
 * Prints frames as hex, one a line, for other implementations to judge.
 *   roce_frames roce SRC DST VLAN_TCI   every opcode; a TCI of 0 is no tag
 *   roce_frames answer HEX              the answer to an ARP request or a solicitation, if any
 *   roce_frames announce IP
 *   roce_frames pause
 */
#include <stdio.h>
#include <stdlib.h>

#include "common/roce/frame.h"
#include "common/roce/neighbour.h"
#include "common/roce/pause.h"
#include "common/util/error.h"

static const struct roce_mac our_mac = { { 2, 0, 0, 0, 0, 1 } };
static uint8_t frame[ROCE_FRAME_MAX];

static int print_frame(uint32_t bytes)
{
    for (uint32_t i = 0; i < bytes; i++)
        printf("%02x", frame[i]);
    putchar('\n');
    return EXIT_CLEAN;
}

static int print_opcodes(char **args)
{
    struct roce_path path = { .src_mac = our_mac,
                              .dst_mac = { { 2, 0, 0, 0, 0, 2 } },
                              .src_port = 0xc123,
                              .flow_label = 0xabcde,
                              .hop_limit = 63,
                              .tos = roce_tos(26, ROCE_ECT0) };
    struct roce_header header = { .syndrome = 0x61,
                                  .dest_qp = 0x123456,
                                  .msn = 0x654321,
                                  .rkey = 0x11223344,
                                  .dma_bytes = 70000,
                                  .src_qp = 0xabcdef,
                                  .vaddr = 0x0102030405060708 };
    uint8_t payload[256 + 64];

    if (roce_ip_parse(args[0], &path.src_ip) || roce_ip_parse(args[1], &path.dst_ip))
        return EXIT_USAGE;
    path.vlan_tci = (uint16_t)strtoul(args[2], NULL, 0);
    path.tagged = path.vlan_tci != 0;
    memset(payload, 0x5a, sizeof(payload));
    for (unsigned opcode = 0; opcode < 256; opcode++) {
        bool data = roce_is((uint8_t)opcode, ROCE_HAS_PAYLOAD);

        if (!roce_opcodes[opcode].name)
            continue;
        header.opcode = (uint8_t)opcode;
        header.ack_req = opcode & 2;
        header.psn = 0xffff00 + opcode;
        header.payload_bytes = data ? 64 + opcode : 0;
        if (opcode == ROCE_CNP)
            header.payload_bytes = ROCE_CNP_PAYLOAD_BYTES;
        print_frame(roce_build(frame, &path, &header, data ? payload : NULL));
    }
    return EXIT_CLEAN;
}

static int print_answer(const char *hex)
{
    struct neighbour_query query;
    uint32_t bytes = 0;

    for (; hex[0] && hex[1] && bytes < sizeof(frame); hex += 2)
        frame[bytes++] = (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
    if (!neighbour_parse(frame, bytes, &query))
        return EXIT_CLEAN;
    return print_frame(neighbour_build_answer(frame, &query, &our_mac));
}

int main(int argc, char **argv)
{
    struct pause_frame pause = { .enabled = 0x88, .quanta = { [3] = 0xffff, [7] = 300 } };
    struct neighbour_query query = { .tagged = false };

    if (argc == 5 && strcmp(argv[1], "roce") == 0)
        return print_opcodes(argv + 2);
    if (argc == 3 && strcmp(argv[1], "answer") == 0)
        return print_answer(argv[2]);
    if (argc == 3 && strcmp(argv[1], "announce") == 0 && !roce_ip_parse(argv[2], &query.target))
        return print_frame(neighbour_build_answer(frame, &query, &our_mac));
    if (argc == 2 && strcmp(argv[1], "pause") == 0)
        return print_frame(pause_build(frame, &our_mac, &pause));
    return EXIT_USAGE;
}
