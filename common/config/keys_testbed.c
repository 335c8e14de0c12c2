/* The keys of a testbed. */
#include "common/config/key.h"

const char *const port_role_names[] = { "np", "rp", "cp_sender", "cp_receiver", NULL };

/* clang-format off */
#define PORT(member) FIELD(struct port_conf, member)
static const struct key port_keys[] = {
    { "name", KEY_NAME, PORT(name), .help = "Unique on its host." },
    { "device", KEY_TEXT, PORT(device),
      .help = "model, null, pcap:INTERFACE, or a PCI address such as pci:0000:3b:00.0, which the "
              "driver's arguments may follow after a comma." },
    { "roles", KEY_CHOICES, PORT(roles), .choices = port_role_names,
      .help = "The tests that it can serve." },
    { "address", KEY_IP4, PORT(address), "none", .word = "none",
      .help = "The first address of the emulated hosts." },
    { "address6", KEY_IP6, PORT(address6), "none", .word = "none",
      .help = "The same, when link.ip is 6." },
    { "addresses", KEY_COUNT, PORT(addresses), "1", .min = 1, .max = 65536,
      .help = "How many consecutive addresses are the port's to use." },
    { "mac", KEY_MAC, PORT(mac), "auto", .word = "auto",
      .help = "The emulated hosts' MAC; auto is a PCI port's own. `anytest doctor` says if "
              "RoCE needs another." },
    { "gateway_mac", KEY_MAC, PORT(gateway_mac), "none", .word = "none",
      .help = "The router to send through; none sends straight to the peer." },
    { "member", KEY_COUNT, PORT(member), "1", .min = 1, .max = BOND_MEMBERS_MAX, .word = "by_lane",
      .help = "The member of a RoCE bond to send by; by_lane gives each lane the next." },
    { "numa_node", KEY_COUNT, PORT(numa_node), "auto", .max = NUMA_NODE_MAX, .word = "auto",
      .word_value = CONFIG_ANY,
      .help = "Where spread flows take it to lie; auto is a PCI port's own node, else near." },
    { 0 },
};

#define NIC(member) FIELD(struct nic_conf, member)
static const struct key nic_keys[] = {
    { "name", KEY_NAME, NIC(name), .help = "Unique on its host." },
    { "device", KEY_NAME, NIC(device), .help = "model, or a libibverbs name such as mlx5_0." },
    { "port", KEY_COUNT, NIC(port), "1", .min = 1, .max = 255, .help = "The device's port." },
    { "roles", KEY_CHOICES, NIC(roles), CHOICES("sender", "receiver"),
      .help = "What it can be tested as." },
    { "address", KEY_IP4, NIC(address), "none", .word = "none",
      .help = "Its address, which picks the GID. Only a scan finds it by itself." },
    { "address6", KEY_IP6, NIC(address6), "none", .word = "none",
      .help = "The same, when link.ip is 6." },
    { "leaf", KEY_TEXT, NIC(leaf), "",
      .help = "For a scan: the switch that it is cabled to; if empty, LLDP is asked, and then Slurm." },
    { "mac", KEY_MAC, NIC(mac), "none", .word = "none",
      .help = "Under perftest, which does not tell it: its MAC, unless a gateway lies between." },
    { "gid_index", KEY_COUNT, NIC(gid_index), "auto", .max = 64, .word = "auto",
      .word_value = CONFIG_ANY,
      .help = "Under perftest: the index of its address's RoCEv2 GID; auto lets perftest choose." },
    { "control_address", KEY_IP4, NIC(control_address), "address", .word = "address",
      .help = "Under perftest: its host's end of the TCP exchange. No other peer is taken." },
    { 0 },
};

static const struct key_table port_table = KEY_TABLE("port", port_keys,
    "A DPDK port, behind which the tester emulates hosts.");

static const struct key_table nic_table = KEY_TABLE("NIC", nic_keys,
    "An RDMA NIC, driven through verbs.");

static const struct key host_keys[] = {
    { "name", KEY_NAME, FIELD(struct host_conf, name),
      .help = "Unique; it names files. A list such as `gpu[001-512]` describes like hosts at once." },
    { "launcher", KEY_CHOICE, FIELD(struct host_conf, launcher), "local",
      CHOICES("local", "ssh", "slurm", "perftest", "lab", "lab-guest"),
      .help = "Where its stages run: here, by ssh, by srun, in the lab's network namespace, or in "
              "its guest. With perftest it runs stock perftest and nothing of ours." },
    { "login", KEY_TEXT, FIELD(struct host_conf, login), "",
      .help = "Its [USER@]HOST for ssh, or its Slurm node; if empty, its name." },
    { "cores", KEY_COUNT, LIST(struct host_conf, cores, core_count, HOST_CORES_MAX), "",
      .max = 1023, .help = "CPUs to poll on. With none, stages share the machine and sleep." },
    { "ports", KEY_ENTRIES, LIST(struct host_conf, ports, port_count, HOST_PORTS_MAX), "",
      .table = &port_table, .help = "The tester's ports." },
    { "nics", KEY_ENTRIES, LIST(struct host_conf, nics, nic_count, HOST_NICS_MAX), "",
      .table = &nic_table, .help = "The NICs under test." },
    { 0 },
};

static const struct key_table host_table = KEY_TABLE("host", host_keys,
    "A host has ports, NICs, or both. Where its name is a list, a login or an address is a list of\n"
    "the same length, and a leaf is one name or a list with one for each equal block of the hosts.\n"
    "A single address is the first host's, and the others count up from it.");

#define TESTBED(member) FIELD(struct testbed, member)
static const struct key testbed_keys[] = {
    { "name", KEY_TEXT, TESTBED(name), .derived = "the file's",
      .help = "What results call the testbed." },
    { "description", KEY_TEXT, TESTBED(description), "", .help = "What it is." },
    { "twin_of", KEY_TEXT, TESTBED(twin_of), "",
      .help = "The run whose measured values this model has. Its results are then predictions." },
    { "kind", KEY_CHOICE, TESTBED(kind), CHOICES("model", "lab", "hardware", "null"),
      .help = "Emulated devices in virtual time, the QEMU guest, real equipment, or no device." },
    { "tolerance", KEY_RATIO, TESTBED(tolerance), "0.25",
      .help = "How far a figure must lie from the declared one to depart from it." },
    { "link.rate", KEY_RATE, TESTBED(link.rate_bps), "100Gbps", KEY_RATE_RANGE,
      .help = "The line rate, which a scenario's 100% means. Left out, it is that of the slowest "
              "PCI port of a local host, if there is one." },
    { "link.mtu", KEY_SIZE, TESTBED(link.mtu_bytes), "4096", .min = 256, .max = 4096,
      .power_of_two = true, .help = "The largest RoCE MTU that the fabric should carry." },
    { "link.vlan", KEY_COUNT, TESTBED(link.vlan), "none", .min = 1, .max = 4094, .word = "none",
      .help = "The VLAN to tag frames with." },
    { "link.dscp", KEY_COUNT, TESTBED(link.dscp), "26", .max = 63,
      .help = "The fabric's class for RoCE: that of flows that state none." },
    { "link.cnp_dscp", KEY_COUNT, TESTBED(link.cnp_dscp), "48", .max = 63,
      .help = "Its class for CNPs, unless the scenario states one." },
    { "link.priority", KEY_COUNT, TESTBED(link.priority), "auto", .max = 7, .word = "auto",
      .word_value = CONFIG_ANY,
      .help = "The priority in the VLAN tags of link.dscp. auto, like any other class, is DSCP / 8." },
    { "link.cnp_priority", KEY_COUNT, TESTBED(link.cnp_priority), "auto", .max = 7, .word = "auto",
      .word_value = CONFIG_ANY, .help = "The same, of link.cnp_dscp." },
    { "link.ip", KEY_COUNT, TESTBED(link.ip_version), "4", .min = 4, .max = 6,
      .help = "4 uses every address, and 6 every address6." },
    { "hosts", KEY_ENTRIES, LIST(struct testbed, hosts, host_count, FLEET_HOSTS_MAX),
      .table = &host_table, .help = "The machines. Only scan and triage take more than 64." },
    { 0 },
};

#define TESTER(member) FIELD(struct tester_conf, member)
static const struct key tester_keys[] = {
    { "lanes", KEY_COUNT, TESTER(lanes), "1", .min = 1, .max = LANES_MAX,
      .help = "Pairs of sending and receiving stages on a host." },
    { "tx_threads", KEY_COUNT, TESTER(tx_threads), "auto", .min = 1, .max = 2, .word = "auto",
      .help = "Threads of a sending stage; auto is 2 when the host's cores allow it." },
    { "pacer", KEY_CHOICE, TESTER(pacer), "auto", .choices = pacer_names,
      .help = "What spaces the packets: send timestamps, filler frames, or the CPU's clock." },
    { "filler", KEY_CHOICE, TESTER(filler), "none",
      CHOICES("none", "link_local", "vlan", "self", "peer"),
      .help = "The kind of filler frame that the fabric can bear; with none, auto never sends any." },
    { "filler_vlan", KEY_COUNT, TESTER(filler_vlan), "none", .min = 1, .max = 4094, .word = "none",
      .help = "A VLAN that the switch port drops, for fillers of kind vlan." },
    { "numa_range", KEY_COUNT, TESTER(numa_range), "0", .max = UINT8_MAX,
      .help = "To spread flows, a port this much farther than the nearest is as near, in the "
              "NUMA distances that numactl -H shows." },
    { "address_probe", KEY_TIME, TESTER(address_probe_ns), "150ms", .min = NS_PER_MS,
      .max = 10 * NS_PER_S, .word = "none",
      .help = "How long a port listens for other owners of its addresses before it uses them." },
    { "mode", KEY_CHOICE, TESTER(mode), "auto", CHOICES("auto", "processes", "solo"),
      .help = "Stages as processes, or as threads of one; auto is solo where hugepages lack, "
              "and for searches on the model." },
    { "check_icrc", KEY_FLAG, TESTER(check_icrc), "auto", .word = "auto", .word_value = ICRC_AUTO,
      .help = "Checks the ICRC of received frames. auto checks all headers, and reads at least "
              "one payload in 16 while a lane is behind and all otherwise; true always reads all." },
    { "io_uring", KEY_FLAG, TESTER(io_uring), "true",
      .help = "False makes the logger use pwrite." },
    { "pcap", KEY_FLAG, TESTER(pcap), "false",
      .help = "Writes the frames sent and received to frames.pcapng, as --pcap does." },
    { "pcap_snap", KEY_SIZE, TESTER(pcap_snap_bytes), "whole", .min = 128, .max = 16384,
      .word = "whole", .help = "How much of each frame that file keeps." },
    { "pcap_limit", KEY_SIZE, TESTER(pcap_limit_bytes), "1GB", .min = 100000,
      .max = KEY_SIZE_MAX_BYTES, .help = "That file ends at this size." },
    { "ring_records", KEY_COUNT, TESTER(ring_records), "auto", .min = 256, .max = 1 << 26,
      .power_of_two = true, .word = "auto",
      .help = "Records that each ring to the logger holds. auto is 262144 on the model and up to "
              "100 Gb/s, and doubles with the link up to 2097152." },
    { "lead", KEY_TIME, TESTER(lead_ns), "20us", .max = NS_PER_S,
      .help = "How early a frame may go to its port." },
    { "linger", KEY_TIME, TESTER(linger_ns), "20ms", .max = 3600 * NS_PER_S,
      .help = "The wait for replies after the duration." },
    { "lease", KEY_TIME, TESTER(lease_ns), "800ms", .min = NS_PER_MS, .max = 3600 * NS_PER_S,
      .help = "Senders stop this long after they last heard from the orchestrator." },
    { "hang_timeout", KEY_TIME, TESTER(hang_timeout_ns), "10s", .min = 500 * NS_PER_MS,
      .max = 3600 * NS_PER_S,
      .help = "A stage that shows no sign of life this long has hung. Any other process of the "
              "run that stays stopped this long ends the run." },
    { "stop_timeout", KEY_TIME, TESTER(stop_timeout_ns), "30s", .max = 3600 * NS_PER_S,
      .help = "How long a run waits for a stage that was stopped on purpose." },
    { "restarts", KEY_COUNT, TESTER(restarts), "5", .max = 1000,
      .help = "How often in a run each stage is restarted after it died or hung." },
    { "reruns", KEY_COUNT, TESTER(reruns), "3", .max = 1000,
      .help = "How often a trial is run again after a restart disturbed it." },
    { "min_duration", KEY_TIME, TESTER(min_duration_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "What elastic scenarios stretch to." },
    { "max_stall", KEY_TIME, TESTER(max_stall_ns), "auto", .min = 1, .max = KEY_TIME_MAX_NS,
      .word = "auto",
      .help = "A longer stall breaks no_stall; auto is 100us or what the RX queue holds, and at "
              "least 20 times the timestamps' resolution." },
    { "max_clock_error", KEY_TIME, TESTER(max_clock_error_ns), "auto", .min = 1,
      .max = KEY_TIME_MAX_NS, .word = "auto",
      .help = "More between hosts, or between a NIC and its host, breaks clocks_aligned. auto is "
              "what the trial needs, and for a NIC 5% of the duration or at most 100 us." },
    { 0 },
};

#define LIMIT(member) FIELD(struct limits_conf, member), "unlimited", .word = "unlimited"
static const struct key limits_keys[] = {
    { "rate", KEY_RATE, LIMIT(rate_bps), KEY_RATE_RANGE,
      .help = "The most that one port or NIC may be asked to send." },
    { "duration", KEY_TIME, LIMIT(duration_ns), .min = NS_PER_US, .max = KEY_TIME_MAX_NS,
      .help = "The longest trial." },
    { "pause", KEY_TIME, LIMIT(pause_ns), .min = 1, .max = KEY_TIME_MAX_NS,
      .help = "The most PFC pause time." },
    { "fill_buffer", KEY_FLAG, FIELD(struct limits_conf, fill_buffer),
      .derived = "false on hardware, else true",
      .help = "Allows trials that fill a switch's buffer, and so may cost other traffic packets." },
    { "share_port", KEY_FLAG, FIELD(struct limits_conf, share_port), "false",
      .help = "Allows a PCI port that carries other RDMA traffic, which the tester's may slow." },
    { 0 },
};

#define PERFTEST(member) FIELD(struct perftest_conf, member)
static const struct key perftest_keys[] = {
    { "address", KEY_IP4, PERFTEST(address), "none", .word = "none",
      .help = "Our end of the TCP exchange: an address of the first host with ports, in its "
              "kernel." },
    { "port", KEY_COUNT, PERFTEST(port), "18515", .min = 1024, .max = 65000,
      .help = "The TCP port of a trial's first perftest; each further one takes the next." },
    { "wait", KEY_TIME, PERFTEST(wait_ns), "120s", .min = 100 * NS_PER_MS, .max = 480 * NS_PER_S,
      .help = "How long a trial waits for perftest to be started." },
    { "timeout", KEY_TIME, PERFTEST(timeout_ns), "10s", .min = 100 * NS_PER_MS,
      .max = 50 * NS_PER_S, .help = "How late any of its answers may be after that." },
    { 0 },
};

#define LAUNCH(member) FIELD(struct launch_conf, member)
#define OPTIONS(member, count) LIST(struct launch_conf, member, count, LAUNCH_OPTIONS_MAX)
static const struct key launch_keys[] = {
    { "ssh_config", KEY_TEXT, LAUNCH(ssh_config), "",
      .help = "A file for ssh -F, in place of your own configuration." },
    { "ssh_options", KEY_TEXT, OPTIONS(ssh_options, ssh_option_count), "",
      .help = "Each is given to ssh -o, such as Port=2222." },
    { "srun_options", KEY_TEXT, OPTIONS(srun_options, srun_option_count), "",
      .help = "Each is one word for srun, such as --partition=debug." },
    { "dir", KEY_TEXT, LAUNCH(dir), "",
      .help = "A folder on each host's own disk, for copied programs and for traces until they are "
              "collected; if empty, /var/tmp/anytest-UID." },
    { "program", KEY_TEXT, LAUNCH(program), "",
      .help = "The full path of an anytest that is installed on the hosts; if empty, the one in "
              "their PATH. It is used if it is the same build." },
    { "bundle", KEY_TEXT, LAUNCH(bundle), "",
      .help = "A bundle's folder here, to copy to the hosts in place of the running programs." },
    { "sudo", KEY_FLAG, LAUNCH(sudo), "false", .help = "Runs anytest on the hosts by sudo -n." },
    { "timeout", KEY_TIME, LAUNCH(timeout_ns), "auto", .min = 100 * NS_PER_MS,
      .max = KEY_TIME_MAX_NS, .word = "auto",
      .help = "How long reaching a host may take; auto is 30s by ssh, and 10 minutes in Slurm's "
              "queue." },
    { "silence", KEY_TIME, LAUNCH(silence_ns), "5s", .min = NS_PER_S, .max = 3600 * NS_PER_S,
      .help = "A host that is silent this long during traffic has dropped out. tester.lease stops "
              "the traffic sooner." },
    { "fanout", KEY_COUNT, LAUNCH(fanout), "64", .min = 1, .max = 4096,
      .help = "How many hosts of a fleet ssh logs in to at a time." },
    { 0 },
};

#define SCAN(member) FIELD(struct scan_conf, member)
static const struct key scan_keys[] = {
    { "packets", KEY_COUNT, SCAN(packets), "65536", .min = 64, .max = 1 << 24,
      .help = "What one flow sends. Loss shows from 5 resends in so many packets." },
    { "duration", KEY_TIME, SCAN(duration_ns), "100ms", .min = NS_PER_MS, .max = 60 * NS_PER_S,
      .help = "The longest that one flow sends for. It may take as long again to complete." },
    { "ports", KEY_COUNT, SCAN(ports), "500", .min = 20, .max = 500,
      .help = "Source ports tried out of each leaf, and as many into it. Keep to 8 or more for "
              "each uplink." },
    { "slow", KEY_RATIO, SCAN(slow), "0.8", .help = "Under this share of its peers' rate, a flow is slow." },
    { "topology", KEY_TEXT, SCAN(topology), "",
      .help = "Slurm's topology.conf, for hosts with one NIC; if empty, Slurm is asked when it "
              "starts the hosts." },
    { 0 },
};

#define AT(member) offsetof(struct config, member)
const struct key_table testbed_table = { "testbed", (const struct key_section[]){
    { "", AT(testbed), testbed_keys, .help = "A testbed says where to run." },
    { "tester.", AT(testbed.tester), tester_keys, .help = "How the tester itself runs." },
    { "limits.", AT(testbed.limits), limits_keys,
      .help = "What no run may exceed. A hardware testbed must state rate, duration and pause." },
    { "perftest.", AT(testbed.perftest), perftest_keys,
      .help = "For hosts whose launcher is perftest." },
    { "launch.", AT(testbed.launch), launch_keys, SECTION_PRIVATE,
      "For hosts whose launcher is ssh or slurm. Nothing here reaches a trace." },
    { "scan.", AT(testbed.scan), scan_keys, SECTION_PRIVATE, "The probes of `anytest scan`." },
    { "declared.", AT(testbed.declared.params), device_keys, SECTION_DECLARED,
      "What you believe is configured. Measurements are held against it." },
    { "model.", AT(model.params), device_keys, SECTION_MODEL,
      "The emulated devices of a testbed of kind model. Nothing here reaches a trace or the "
      "analyzer." },
    { "model.", AT(model), model_keys, .use = SECTION_MODEL },
    { "model.fault.", AT(model.fault), fault_keys, SECTION_MODEL,
      "A fault that hides until it is provoked: one parameter differs while a condition holds." },
    { "model.", AT(model.fleet), fleet_keys, SECTION_MODEL,
      "The leaf-spine that `anytest scan` meets on the model. Of the keys above, it heeds noise,\n"
      "link_delay, switch.spray and switch.loss." },
    { "lab.", AT(lab), lab_keys, SECTION_LAB,
      "The guest's switch, in a testbed of kind lab. Nothing here reaches a trace or the "
      "analyzer." },
    { 0 } } };
/* clang-format on */
