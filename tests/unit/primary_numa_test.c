/* Where the primary's hugepages come from, on made-up machines. */
#include <stdio.h>
#include <sys/stat.h>

#include "common/config/pipeline_memory.h"
#include "primary/numa.h"
#include "tests/unit/config_support.h"

#define PLENTY 1000

static const char two_ports[] =
    "kind = \"hardware\"; limits = { rate = \"1Gbps\"; duration = \"1s\"; pause = \"1ms\"; };"
    "hosts = ({ name = \"a\"; ports = ("
    "{ name = \"p\"; device = \"pci:0000:3b:00.0\"; roles = [\"np\"]; address = \"198.18.0.1\"; },"
    "{ name = \"q\"; device = \"pci:0000:af:00.0\"; roles = [\"rp\"]; address = \"198.18.1.1\"; }"
    "); });";

struct machine {
    int port_nodes[2];
    int free_pages[3]; /* of 2 MiB, by node */
    unsigned own_node;
};

static void put_number(char *path, int number)
{
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");

    assert_non_null(file);
    fprintf(file, "%d\n", number);
    fclose(file);
}

static void expect(const struct testbed *testbed, struct machine machine, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

static void expect(const struct testbed *testbed, struct machine machine, const char *format, ...)
{
    char path[128], expected[NUMA_OPTION_MAX], option[NUMA_OPTION_MAX];
    va_list arguments;

    for (int i = 0; i < 2; i++) {
        snprintf(path, sizeof(path), "bus/pci/devices/0000:%s:00.0/numa_node", i ? "af" : "3b");
        put_number(path, machine.port_nodes[i]);
    }
    for (int i = 0; i < 3; i++) {
        snprintf(path, sizeof(path),
                 "devices/system/node/node%d/hugepages/hugepages-2048kB/free_hugepages", i);
        put_number(path, machine.free_pages[i]);
    }
    va_start(arguments, format);
    vsnprintf(expected, sizeof(expected), format, arguments);
    va_end(arguments);
    assert_string_equal(
        numa_memory_option(testbed, testbed->hosts, 2 * MIB, machine.own_node, option), expected);
}

static void ports_get_their_nodes_and_the_sum_is_the_doctors(void **state)
{
    const struct testbed *testbed = &LOAD(.testbed.text = two_ports)->testbed;
    int all = (int)(pipeline_memory_bytes(testbed, testbed->hosts) / MIB);
    int port = (int)(pipeline_memory_port_bytes(testbed, testbed->hosts->ports) / MIB);
    int rest = all - 2 * port;

    (void)state;
    setenv("ANYTEST_SYSFS", ".", 1);
    expect(testbed, (struct machine){ { 1, 1 }, { PLENTY, PLENTY }, 0 }, "--socket-mem=%d,%d", rest,
           2 * port);
    expect(testbed, (struct machine){ { 0, 1 }, { PLENTY, PLENTY, PLENTY }, 2 },
           "--socket-mem=%d,%d,%d", port, port, rest);
    /* Our own node has too few. */
    expect(testbed, (struct machine){ { 1, 1 }, { 5, PLENTY }, 0 }, "--socket-mem=10,%d", all - 10);
    /* The ports' node has enough for one. */
    expect(testbed, (struct machine){ { 1, 1 }, { PLENTY, port / 2 + 1 }, 0 }, "--socket-mem=%d,%d",
           all - port, port);
    /* DPDK may choose where no port has a node with room, and explains a lack of pages. */
    expect(testbed, (struct machine){ { -1, 9 }, { PLENTY, PLENTY }, 0 }, "-m%d", all);
    expect(testbed, (struct machine){ { 1, 1 }, { PLENTY, 0 }, 0 }, "-m%d", all);
    expect(testbed, (struct machine){ { 1, 1 }, { 0, port }, 0 }, "-m%d", all);
}

#define RING_RECORDS(...) pipeline_ring_records(&LOAD(__VA_ARGS__)->testbed)

static void the_rings_grow_with_a_real_link(void **state)
{
    (void)state;
    assert_int_equal(RING_RECORDS(.testbed.text = two_ports), 262144);
    assert_int_equal(RING_RECORDS(.testbed.text = two_ports, SETS("link.rate=400Gbps")), 1048576);
    assert_int_equal(RING_RECORDS(.testbed.file = "null"), 2097152);
    assert_int_equal(RING_RECORDS(.testbed.file = "null", SETS("tester.ring_records=256")), 256);
    assert_int_equal(RING_RECORDS(.testbed.file = "lossless-400g"), 262144);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rings_grow_with_a_real_link),
        folder_test(ports_get_their_nodes_and_the_sum_is_the_doctors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
