"""Counters as the drivers name them and the tools print them, for a made-up fleet."""
import json
import random
import re

PACKETS = 2_000_000_000
SYSFS = "/sys/class/infiniband"
# node_exporter's collector/infiniband_linux.go
INFINIBAND = {"out_of_sequence": "out_of_sequence_packets_received_total",
              "packet_seq_err": "packet_sequence_errors_total",
              "local_ack_timeout_err": "local_ack_timeout_errors_total",
              "np_cnp_sent": "np_cnp_packets_sent_total",
              "np_ecn_marked_roce_packets": "np_ecn_marked_roce_packets_received_total",
              "rp_cnp_handled": "rp_cnp_packets_handled_total",
              "rp_cnp_ignored": "rp_cnp_ignored_packets_received_total",
              "rx_write_requests": "rx_write_requests_total"}


def healthy(rng, queues=2):
    """An mlx5 NIC's (ethtool, hw_counters). Its load and its pauses scatter as real ones do."""
    packets = int(PACKETS * rng.uniform(0.3, 3))
    link = {"rx_packets": 91234, "tx_packets": 80411}
    for way in "rx", "tx":
        pauses = int(3000 * rng.lognormvariate(0, 1))
        link |= {f"{way}_vport_rdma_unicast_packets": packets, f"{way}_packets_phy": packets,
                 f"{way}_bytes_phy": packets * 4000, f"{way}_pause_ctrl_phy": pauses,
                 f"{way}_prio3_pause": pauses, f"{way}_prio3_pause_duration": 9 * pauses}
        for priority in range(8):
            count = {0: 90000, 3: packets}.get(priority, 0)
            link |= {f"{way}_prio{priority}_packets": count,
                     f"{way}_prio{priority}_bytes": count * 4000}
        link |= {f"{way}{queue}_{name}": 4711 for queue in range(queues)
                 for name in ("packets", "bytes", "csum_none", "xdp_drop", "cache_reuse")}
    link |= {"rx_crc_errors_phy": rng.randrange(3), "rx_symbol_err_phy": 0, "rx_discards_phy": 0,
             "rx_corrected_bits_phy": rng.randrange(10**9), "link_down_events_phy": 0}
    cnps = rng.randrange(10**6)
    return link, {"out_of_sequence": rng.randrange(40), "packet_seq_err": rng.randrange(40),
                  "local_ack_timeout_err": rng.randrange(5), "np_cnp_sent": cnps,
                  "np_ecn_marked_roce_packets": 3 * cnps, "rp_cnp_handled": cnps,
                  "rp_cnp_ignored": 0, "rx_write_requests": packets // 16}


def fleet(hosts, rails, seed=1, queues=2):
    rng = random.Random(seed)
    return {(f"gpu{host:03}", rail): healthy(rng, queues)
            for host in range(1, hosts + 1) for rail in range(rails)}


def change(nic, **counts):
    for name, count in counts.items():
        nic[name in nic[1]][name] = count


def added(nics, more):
    return {name: tuple({key: part[key] + other[key] for key in part}
                        for part, other in zip(nic, more[name])) for name, nic in nics.items()}


def ethtool(counters):
    return "NIC statistics:\n" + "".join(f"     {name}: {n}\n" for name, n in counters.items())


def grep(device, counters):
    return "".join(f"{SYSFS}/{device}/ports/1/hw_counters/{name}:{count}\n"
                   for name, count in counters.items())


def rdma(device, counters, between=" "):
    return f"link {device}/1 " + between.lstrip(" ") + between.join(
        f"{name} {count}" for name, count in counters.items()) + " \n"


def rdma_json(devices, indent=None):
    return json.dumps([{"ifindex": n, "ifname": device, "port": 1, **counters}
                       for n, (device, counters) in enumerate(devices.items())], indent=indent)


def ethtool_metric(name):
    """buildEthtoolFQName() of collector/ethtool_linux.go, and its four names with _total."""
    word = re.sub(r"_*[^0-9A-Za-z_]+_*", "_", name).lower().lstrip("_")
    word = re.sub(r"(^|_)rx(_|$)", r"\1received\2", word)
    word = re.sub(r"(^|_)tx(_|$)", r"\1transmitted\2", word)
    return f"node_ethtool_{word}" + "_total" * bool(re.fullmatch("[rt]x_(bytes|packets)", name))


def series(rail, nic, labels=""):
    """{NAME{LABELS}: value}"""
    return {**{f'{ethtool_metric(name)}{{device="eth{rail}"{labels}}}': count
               for name, count in nic[0].items()},
            **{f'node_infiniband_{INFINIBAND[name]}{{device="mlx5_{rail}",port="1"{labels}}}': count
               for name, count in nic[1].items()}}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_tree(folder, nics):
    for (host, rail), (link, transport) in nics.items():
        write(folder / host / f"eth{rail}.txt", ethtool(link) + grep(f"mlx5_{rail}", transport))
    return folder
