"""anytest triage, on saved counters and on mock hosts, and the doctor's share of its rules."""
import json
import random

import pytest

from dumps import (PACKETS, SYSFS, added, change, ethtool, fleet, grep, healthy, rdma, rdma_json,
                   series, write, write_tree)
from harness import anytest, run_into
from mock_host import FUNCTION, PORT, MockHost, reach_by_mock_ssh
from test_doctor import examine, row_of

ODD = "gpu003", 1
# In the stand-in for ssh: before each order reaches the host, its sequence errors grow.
GROWING = f"""errors=$ANYTEST_SYSFS/{PORT}/hw_counters/packet_seq_err; n=0
while read -r order; do [ ! -f "$errors" ] || echo $((n += 7000)) >"$errors"; echo "$order"
done | sh -c "$*"
"""


def triage(folder, *words, status, **options):
    return run_into(folder / "run", "triage", *words, status=status, **options)


def named(run):
    return {(finding["device"], finding["key"]) for finding in run.result["findings"]}


def refusal(folder, *words):
    said = triage(folder, *words, status=2).done.stderr
    assert not (folder / "run").exists()
    return said


def on_priority_0(way):
    return {f"{way}_prio0_packets": 3 * PACKETS, f"{way}_prio3_packets": 0}


@pytest.mark.parametrize("counts, key, said", [
    ({"tx_prio3_pause": 9_000_000}, "np.backpressure", "9000000 pause frames"),
    ({"rx_prio3_pause_duration": 60_000_000}, "path.paused", "60000000 us"),
    ({"rx_crc_errors_phy": 4100, "packet_seq_err": 9000}, "path.loss", "It also counts 90"),
    ({"rx_symbol_err_phy": 800}, "path.loss", "800 CRC or symbol errors"),
    ({"link_down_events_phy": 14}, "path.outage", "14 times"),
    ({"rx_discards_phy": 70000}, "path.loss", "at its own port"),
    ({"out_of_sequence": 500_000}, "path.loss", "sequence errors"),
    ({"local_ack_timeout_err": 3000}, "path.loss", "3000 ACK timeouts"),
    ({"np_cnp_sent": 8000, "np_ecn_marked_roce_packets": 0}, "np.cnp_on_nak", "no ECN marks"),
    ({"rp_cnp_ignored": 8000, "rp_cnp_handled": 0}, "rp.heeds_cnp", "ignored 8000 CNPs"),
    (on_priority_0("tx"), "path.lossless_class", "sends RoCE on priority 0"),
    (on_priority_0("rx"), "path.lossless_class", "receives RoCE on priority 0")])
@pytest.mark.parametrize("readings", [1, 2])
def test_each_kind_of_suspect_is_named_and_nobody_else(tmp_path, counts, key, said, readings):
    nics, old = fleet(6, 2), fleet(6, 2, seed=2)
    change(nics[ODD], **counts)
    change(old["gpu005", 0], **counts)  # which has stopped
    trees = [nics] if readings == 1 else [old, added(old, nics)]
    run = triage(tmp_path, *(write_tree(tmp_path / name, tree)
                             for name, tree in zip(("before", "after"), trees)), status=1)
    assert named(run) == {("gpu003 eth1", key)}
    assert said in run.done.stdout and run.result["verdict"].startswith("The suspect NIC")


def test_the_draft_has_the_suspect_and_its_healthy_peers_and_loads(tmp_path):
    nics = fleet(6, 2)
    change(nics[ODD], tx_prio3_pause=9_000_000)
    run = triage(tmp_path, write_tree(tmp_path / "tree", nics), status=1)
    draft = run.folder / "suspects.cfg"
    assert run.result["fleet"]["next"] == f"anytest diagnose --testbed {draft} --symptom pause"
    assert 'device = "mlx5_1"; roles = ["sender", "receiver"]' in draft.read_text()
    assert draft.read_text().count('launcher = "ssh"') == 6
    anytest("diagnose", "--testbed", draft, "--dry-run", status=0)
    assert {tile["rail"]: tile["marked"] for tile in run.result["fleet"]["leaves"]} == {
        "eth0": {}, "eth1": {"gpu003": "outlier"}}
    assert (run.folder / "report.html").exists()


def test_scatter_idleness_and_a_busy_nic_accuse_nobody(tmp_path):
    nics = fleet(150, 2, queues=0)
    for name in list(nics)[20:200]:
        nics[name] = tuple(dict.fromkeys(part, 0) for part in nics[name])
    nics[ODD] = tuple({name: 100 * count for name, count in part.items()} for part in nics[ODD])
    change(nics[ODD], rx_crc_errors_phy=2)
    run = triage(tmp_path, write_tree(tmp_path / "tree", nics), status=0)
    assert "300 NICs were judged" in run.result["verdict"]


def test_a_long_tail_of_pauses_is_healthy_and_a_paused_leaf_is_not(tmp_path):
    nics = fleet(200, 1, queues=0)
    change(nics["gpu001", 0], rx_prio3_pause=180_000, rx_prio3_pause_duration=1_600_000)
    for host in range(100, 132):
        change(nics[f"gpu{host}", 0], rx_prio3_pause=9_000_000)
    run = triage(tmp_path, write_tree(tmp_path / "tree", nics), status=1)
    assert named(run) == {(f"gpu{host} eth0", "path.paused") for host in range(100, 132)}


@pytest.mark.parametrize("rails", [(1,), (0, 1, 2)])
@pytest.mark.parametrize("counts, alone, all_alike", [
    ({"rx_prio3_pause_duration": PACKETS}, 1, 1),
    ({"rx_prio3_pause_duration": PACKETS // 50}, 1, 3),
    ({"tx_prio3_pause": PACKETS // 50, "tx_prio3_pause_duration": 0}, 1, 3)])
def test_peers_that_pause_alike_do_not_clear_each_other(tmp_path, rails, counts, alone, all_alike):
    nics = fleet(4, 3, queues=0)
    for (_, rail), nic in nics.items():
        change(nic, **counts if rail in rails else {})
    run = triage(tmp_path, write_tree(tmp_path / "tree", nics),
                 status=alone if len(rails) == 1 else all_alike)
    assert len(rails) > 1 or {device for device, _ in named(run)} == {
        f"gpu00{host} eth1" for host in range(1, 5)}


@pytest.mark.parametrize("pauses, status", [
    ([1200, 1500, 2900, 45000, 2000, 3900, 2600, 3500], 1),
    ([700, 1500, 2900, 45000, 9000, 3900, 1100, 6000], 3),
    ([700, 1500, 2900, 16000, 9000, 3900, 1100, 6000], 0)])
def test_one_of_eight_that_pauses_more(tmp_path, pauses, status):
    for n, count in enumerate(pauses):
        write(tmp_path / f"tree/gpu{n}/eth0.txt", ethtool(
            {"tx_packets_phy": PACKETS * (1 + n % 4) // 2, "tx_prio3_pause": count}))
    run = triage(tmp_path, tmp_path / "tree", status=status)
    assert status != 1 or named(run) == {("gpu3 eth0", "np.backpressure")}


@pytest.mark.parametrize("rails", [(1,), (0, 1)])
def test_a_rail_on_priority_0_with_no_count_of_roce_is_not_clean(tmp_path, rails):
    for (host, rail), (link, _) in fleet(4, 2).items():
        link |= on_priority_0("tx") | on_priority_0("rx") if rail in rails else {}
        write(tmp_path / f"tree/{host}/eth{rail}.txt",
              ethtool({name: n for name, n in link.items() if "rdma" not in name}))
    assert "priority 0" in triage(tmp_path, tmp_path / "tree", status=3).result["verdict"]


def test_tcp_on_priority_0_is_not_roce_outside_its_class(tmp_path):
    nics = fleet(6, 2)
    change(nics[ODD], tx_prio0_packets=90 * PACKETS, rx_prio0_packets=90 * PACKETS)
    change(nics["gpu004", 0], **on_priority_0("tx"), tx_vport_rdma_unicast_packets=0)
    triage(tmp_path, write_tree(tmp_path / "tree", nics), status=0)


def test_what_every_nic_suffers_is_one_finding(tmp_path):
    nics = fleet(6, 2)
    for nic in nics.values():
        change(nic, out_of_sequence=9_000_000)
    run = triage(tmp_path, write_tree(tmp_path / "tree", nics), status=1)
    assert named(run) == {("gpu[001-006]", "path.loss")} and "12 of 12" in run.result["verdict"]


def test_loss_and_unmarked_cnps_are_the_evidence_of_a_wrong_class(tmp_path):
    link = {name: 0 for n in range(8) for name in (f"rx_prio{n}_packets", f"tx_prio{n}_pause")}
    dump = write(tmp_path / "dump.txt", ethtool(link | {"rx_prio0_packets": PACKETS}) + grep(
        "mlx5_2", {"packet_seq_err": 10**6, "np_cnp_sent": 7000, "np_ecn_marked_roce_packets": 0}))
    run = triage(tmp_path, dump, status=1)
    assert named(run) == {("mlx5_2", "path.lossless_class")}
    assert "1000000 sequence errors" in run.done.stdout and "no ECN marks" in run.done.stdout


def test_many_pauses_with_nothing_to_hold_them_against_are_no_clean_result(tmp_path):
    run = triage(tmp_path, write(tmp_path / "dump.txt", "tx_prio3_pause: 90000"), status=3)
    assert "too few busy peers" in run.result["verdict"]


def pdsh(nics, prefix):
    texts = [[prefix.format(host) + line for line in ethtool(nic[0]).splitlines(True)]
             for (host, rail), nic in nics.items() if rail == 1]
    return "me@login1:~$ pdsh -w gpu[001-004] ethtool -S eth1\n" + "".join(
        line for lines in zip(*texts) for line in lines)


def each(nics, text):
    return "".join(text(host, rail, *nic) for (host, rail), nic in nics.items())


def by_host(nics, name, text):
    return {name.format(host): text({f"mlx5_{rail}": nics[host, rail][1] for rail in range(2)})
            for host, _ in nics}


def prompts(nics):
    return each(nics, lambda host, rail, link, _:
                f"[root@{host} ~]# ethtool -S eth{rail} | grep -v foo\n{ethtool(link)}")


def scrape(nics, host):
    return "# TYPE node_ethtool_info gauge\n" + "".join(
        f"{name} {value:.15e}\n" for rail in range(2)
        for name, value in series(rail, nics[host, rail]).items()
    ) + f'node_uname_info{{machine="x86_64",nodename="{host}"}} 1\n'


LINK_FORMS = {
    "prompts": lambda nics: {"notes.txt": prompts(nics)},
    "windows": lambda nics: {"notes.txt": "\ufeff" + prompts(nics).replace("\n", "\r\n")},
    "web page": lambda nics: {"notes.txt": prompts(nics).replace(" ", "\u00a0")},
    "colours": lambda nics: {"typescript": prompts(nics).replace("[root", "\033]0;x\a\033[1m[root")
                             .replace("crc", "\033[01;31m\033[Kcrc\033[m\033[K")},
    "pdsh": lambda nics: {"all.txt": pdsh(nics, "{}: ")},
    "ssh": lambda nics: {"all.txt": each(nics, lambda host, rail, link, _: (
        f"me@login1:~$ ssh -o BatchMode=yes root@{host} 'sudo ethtool -S eth{rail}'\n"
        + ethtool(link)))},
    "clush -b": lambda nics: {"all.txt": each(nics, lambda host, rail, link, _: (
        f"{'-' * 15}\n{host}\n{'-' * 15}\neth{rail}\n{ethtool(link)}"))},
    "headings": lambda nics: {"all.txt": each(nics, lambda host, rail, link, _: (
        f"=== {host} eth{rail} ===\n{ethtool(link)}"))},
    "labels": lambda nics: {"all.txt": each(nics, lambda host, rail, link, _: (
        f"Host: {host}\nInterface: eth{rail}\n{ethtool(link)}"))},
    "tail": lambda nics: {"all.txt": each(nics, lambda host, rail, link, _: (
        f"==> {host}/eth{rail}.txt <==\n{ethtool(link)}\n"))},
    "grep of a tree": lambda nics: {"all.txt": each(nics, lambda host, rail, link, _: "".join(
        f"./{host}/eth{rail}.txt:{line}" for line in ethtool(link).splitlines(True)))},
    "flat": lambda nics: {f"ethtool_{host}-eth{rail}.log": ethtool(nic[0])
                          for (host, rail), nic in nics.items()},
    "racks": lambda nics: {f"rack1/{host}/ethtool/ethtool_-S_eth{rail}": ethtool(nic[0])
                           for (host, rail), nic in nics.items()},
    "scrapes": lambda nics: {f"scrape{n}.prom": scrape(nics, host)
                             for n, (host, rail) in enumerate(nics) if rail},
    "federation": lambda nics: {"metrics": each(nics, lambda host, rail, *nic: "".join(
        f"{name} {value} 1900000000000\n"
        for name, value in series(rail, nic, f',instance="{host}:9100"').items()))},
}
RDMA_FORMS = {
    "rdma": lambda nics: by_host(nics, "{}.txt", lambda all: "".join(map(rdma, all, all.values()))),
    "rdma -p": lambda nics: by_host(nics, "{}/rdma-statistic.txt", lambda all: "".join(
        rdma(device, all[device], "\n    ") for device in all)),
    "rdma -j": lambda nics: by_host(nics, "{}.json", rdma_json),
    "rdma -jp": lambda nics: by_host(nics, "{}/x.txt", lambda all: (
        f"$ rdma -jp statistic show\n{rdma_json(all, 4)}\n$ \n")),
    "grep": lambda nics: by_host(nics, "{}_hw_counters.txt",
                                 lambda all: "".join(map(grep, all, all.values()))),
    "relative grep": lambda nics: by_host(nics, "{}.txt", lambda all: "".join(
        map(grep, all, all.values())).replace(SYSFS, ".")),
    "grep through PCI": lambda nics: by_host(nics, "{}.txt", lambda all: "".join(
        map(grep, all, all.values())).replace("class", "devices/pci0000:3a/0000:3b:00.0")),
    "grep inside": lambda nics: {f"{host}/mlx5_{rail}.txt": "".join(
        f"{name}:{n}\n" for name, n in nic[1].items()) for (host, rail), nic in nics.items()},
    "both": lambda nics: by_host(nics, "{}.txt", lambda all: "".join(
        rdma(device, all[device]) + grep(device, all[device]) for device in all)),
    "a copy of sysfs": lambda nics: {
        f"{host}{SYSFS}/mlx5_{rail}/ports/1/hw_counters/{name}": f"{count}\n"
        for (host, rail), nic in nics.items() for name, count in nic[1].items()},
    "clush": lambda nics: {"out.txt": each(nics, lambda host, rail, _, transport: "".join(
        f"{host}: {line}" for line in grep(f"mlx5_{rail}", transport).splitlines(True)))},
    "pdsh and JSON": lambda nics: {"out.txt": "".join(
        f"{host}: {text}\n" for host, text in by_host(nics, "{}", rdma_json).items())},
}


@pytest.mark.parametrize("form", [*LINK_FORMS, *RDMA_FORMS])
def test_dumps_are_read_as_people_save_them(tmp_path, form):
    nics = fleet(4, 2)
    change(nics[ODD], **{"rx_crc_errors_phy" if form in LINK_FORMS else "packet_seq_err": 41000})
    for name, text in (LINK_FORMS | RDMA_FORMS)[form](nics).items():
        write(tmp_path / "tree" / name, text)
    run = triage(tmp_path, tmp_path / "tree", status=1)
    assert named(run) == {("gpu003 eth1" if form in LINK_FORMS else "gpu003 mlx5_1", "path.loss")}
    assert "is 41000" in run.done.stdout and not run.result["warnings"]
    assert run.result["about"]["host_count"] == 4


@pytest.mark.parametrize("text, key", [
    (ethtool({"[0]: rx_ucast_packets": 7, "rx_fcs_err_frames": 900}), "path.loss"),
    (ethtool({"rx_total_frames": 10**7, "tx_pfc_ena_frames_pri3": 10**6}), "np.backpressure"),
    (ethtool({"link_down_events": 40}), "path.outage"),
    (rdma("bnxt_re0", {"rx_pkts": 10**7, "seq_err_naks_rcvd": 9000}), "path.loss"),
    (rdma("bnxt_re0", {"tx_cnp_pkts": 900, "rx_ecn_marked_pkts": 0}), "np.cnp_on_nak"),
    (ethtool({"rx_crc_errors.nic": 900}), "path.loss"),
    (ethtool({"rx_unicast.nic": 10**7, "rx_priority_3_xoff.nic": 10**6}), "path.paused"),
    ('node_ethtool_received_crc_errors_nic{device="eth0"} 900', "path.loss"),
    (grep("irdma0", {"cnpSent": 900, "RxECNMrkd": 0}), "np.cnp_on_nak"),
    (rdma("irdma0", {"RNR sent": 0, "Nak Sequence Error": 90000, "RTO": 0}), "path.loss")])
def test_bnxt_and_irdma_are_known_too(tmp_path, text, key):
    run = triage(tmp_path, write(tmp_path / "dump.txt", text), status=1)
    assert run.finding_keys == [key]


@pytest.mark.parametrize("readings, rise", [
    ([(10**9, 5 * 10**6), (2 * 10**9, 5 * 10**6)], 0),  # old
    ([(10**9, 2**32 - 4000), (2 * 10**9, 5000)], 9000),  # wrapped
    ([(10**9, 2**32 - 4), (2 * 10**9, 5)], 0),
    ([(10**9, 2**32 - 5 * 10**6), (2 * 10**9, 40)], 5_000_040),
    ([(10**9, 2**32 - 9000), (2 * 10**9, 0)], 9000),
    ([(10**9, 4 * 10**9), (10**6, 3)], 0),  # reset
    ([(10**9, 2**32 - 50000), (10**6, 3)], 0),
    ([(10**9, 10000), (10**6, 9000)], 9000),
    ([(10**9, 10000), (2 * 10**9, 9998)], 0),  # a stale reading
    ([(10**9, 10**6), (0, 0), (2 * 10**9, 10**6)], 0)])  # a failed one
def test_wraps_and_resets(tmp_path, readings, rise):
    text = "".join(rdma("mlx5_0", {"port_rcv_packets": packets, "packet_seq_err": errors})
                   for packets, errors in readings)
    run = triage(tmp_path, write(tmp_path / "dump.txt", text), status=int(rise > 0))
    assert not rise or f"packet_seq_err rose by {rise}." in run.done.stdout


@pytest.mark.parametrize("before, after", [
    ({"port_rcv_packets": 10**9, "link_downed": 1}, {"port_rcv_packets": 9, "link_downed": 2}),
    ({"np_cnp_sent": 10**9, "np_ecn_marked_roce_packets": 4 * 10**9},
     {"np_cnp_sent": 11 * 10**8, "np_ecn_marked_roce_packets": 10**6})])
def test_a_boot_is_no_flap_and_marks_that_wrap_are_not_missing(tmp_path, before, after):
    text = rdma("mlx5_0", before) + rdma("mlx5_0", after)
    triage(tmp_path, write(tmp_path / "dump.txt", text), status=0)


@pytest.mark.parametrize("reading, kept", [("before", 1), ("after", 1), ("after", 0)])
def test_a_count_in_only_one_reading_is_neither_news_nor_clean(tmp_path, reading, kept):
    old = fleet(4, 2)
    change(old[ODD], packet_seq_err=5_000_000)
    write_tree(tmp_path / "tree/before", old)
    write_tree(tmp_path / "tree/after", added(old, fleet(4, 2, seed=2)))
    path = tmp_path / "tree" / reading / "gpu003/eth1.txt"
    path.write_text(path.read_text().partition(SYSFS)[0]) if kept else path.unlink()
    assert "only one reading" in triage(tmp_path, tmp_path / "tree", status=3).done.stdout


def test_a_host_keeps_a_name_that_has_a_word_of_time_in_it(tmp_path):
    for n in range(4):
        write(tmp_path / f"tree/new-york-{n}/eth3.txt", f"rx_crc_errors_phy: {9000 * (n == 2)}")
    assert named(triage(tmp_path, tmp_path / "tree", status=1)) == {
        ("new-york-2 eth3", "path.loss")}


@pytest.mark.parametrize("hosts", [
    "t1 t2 t3 t4", "run1 run2 run3 run4", "dump1 dump2 dump3 dump4", "gpu1 t1 data gpu4",
    "gpu1 gpu2 run1 gpu4", "rack1/t1 rack1/t2 rack1/t3 rack1/t4"])
def test_hosts_whose_names_could_be_readings(tmp_path, hosts):
    nics = fleet(4, 2)
    change(nics[ODD], rx_crc_errors_phy=41000)
    hosts = hosts.split()
    write_tree(tmp_path / "tree", {(hosts[int(host[3:]) - 1], rail): nic
                                   for (host, rail), nic in nics.items()})
    run = triage(tmp_path, tmp_path / "tree", status=1)
    assert named(run) == {(hosts[2].split("/")[-1] + " eth1", "path.loss")}
    assert run.result["about"]["host_count"] == 4


@pytest.mark.parametrize("name", ["t{}", "dump{}/gpu7", "gpu7/run{}"])
def test_numbered_readings(tmp_path, name):
    for n in 1, 2:
        write(tmp_path / "tree" / name.format(n) / "eth0.txt",
              ethtool({"rx_packets_phy": n * PACKETS, "rx_crc_errors_phy": 9000}))
    assert "how the counters grew" in triage(tmp_path, tmp_path / "tree", status=0).done.stdout


@pytest.mark.parametrize("names, as_tree, said", [
    ("t1/eth0.txt t2/eth0.txt", True, "two hosts, or two readings"),
    ("a/gpu7/eth0.txt b/gpu7/eth0.txt", True, "which is the earlier"),
    ("gpu7/a.txt gpu7/b.txt", True, "which is the earlier"),
    ("node-a.txt node-b.txt", False, "different hosts")])
def test_names_that_leave_it_open_are_refused(tmp_path, names, as_tree, said):
    files = [write(tmp_path / "tree" / name, rdma("mlx5_0", {"packet_seq_err": 90000 + n}))
             for n, name in enumerate(names.split())]
    assert said in refusal(tmp_path, *[tmp_path / "tree"] if as_tree else files)


def test_samples_count_in_the_order_of_their_times(tmp_path):
    text = "".join(f'node_infiniband_symbol_error_total{{device="mlx5_0",instance="n1"}} '
                   f"{errors} {1900000000000 - 60000 * n}\n"
                   for n, errors in enumerate([900, 300, 100]))
    run = triage(tmp_path, write(tmp_path / "metrics", text), status=1)
    assert "rose by 800 in 120 s" in run.done.stdout and not run.result["warnings"]


@pytest.mark.parametrize("counted, inside, outside, status", [
    (True, 0.6, 0.4, 1), (False, 0.05, 0.95, 1), (False, 1, 500, 0), (False, 0.6, 0.4, 0)])
def test_part_of_the_roce_on_priority_0(tmp_path, counted, inside, outside, status):
    nics = fleet(6, 2)
    change(nics[ODD], tx_prio3_packets=int(inside * PACKETS),
           tx_prio0_packets=int(outside * PACKETS), tx_vport_rdma_unicast_packets=PACKETS)
    for link, _ in () if counted else nics.values():
        del link["tx_vport_rdma_unicast_packets"]
    run = triage(tmp_path, write_tree(tmp_path / "tree", nics), status=status)
    assert not status or named(run) == {("gpu003 eth1", "path.lossless_class")}


def test_a_whole_rail_that_damages_frames_is_named(tmp_path):
    nics = fleet(4, 4)
    for host in range(1, 5):
        change(nics[f"gpu00{host}", 3], rx_crc_errors_phy=900 + host)
    run = triage(tmp_path, write_tree(tmp_path / "tree", nics), status=1)
    assert named(run) == {(f"gpu00{host} eth3", "path.loss") for host in range(1, 5)}


@pytest.mark.parametrize("metric", ["symbol_error_total", "roce_adp_retransmits_total"])
def test_a_sample_that_two_jobs_hold_is_one_reading(tmp_path, metric):
    text = "".join(f'node_infiniband_{metric}{{device="mlx5_0",instance="n{n}",job="{job}"}} '
                   f"{60000 * (n == 2)} 1900000000000\n" for n in range(4) for job in "ab")
    run = triage(tmp_path, write(tmp_path / "metrics", text), status=1)
    assert named(run) == {("n2 mlx5_0", "path.loss")}


def test_a_lone_nic_that_pauses_for_longer_than_it_sends_is_named(tmp_path):
    text = ethtool({"rx_packets_phy": PACKETS, "tx_prio3_pause_duration": PACKETS})
    triage(tmp_path, write(tmp_path / "dump.txt", text), status=1)


@pytest.mark.parametrize("prompted", [0, 1])
def test_only_one_of_before_and_after_needs_its_names(tmp_path, prompted):
    files = [write(tmp_path / name, "[root@gpu7 ~]# ethtool -S eth1\n" * (n == prompted)
                   + ethtool({"rx_crc_errors_phy": 9000 + 500 * n})
                   + grep("mlx5_1", {"packet_seq_err": 0}))
             for n, name in enumerate(("before.txt", "after.txt"))]
    assert "rose by 500." in triage(tmp_path, *files, status=1).done.stdout


def test_dated_readings_tell_since_when(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    for hour, errors in enumerate([70, 70, 70, 500, 900]):
        write(tmp_path / f"tree/2031-05-04T1{hour}00/gpu7/eth0.txt", f"rx_crc_errors_phy: {errors}")
    run = triage(tmp_path, tmp_path / "tree", status=1)
    assert "830 in 14400 s (it has grown since 2031-05-04 12:00:00 UTC)" in run.done.stdout


@pytest.mark.parametrize("mode, idle_bytes, status", [
    ("IEEE 802.3ad Dynamic link aggregation", 10**11, 1),
    ("IEEE 802.3ad Dynamic link aggregation", 7 * 10**12, 0),
    ("fault-tolerance (active-backup)", 1000, 0), (None, 10**11, 1), (None, 1000, 3)])
def test_a_lopsided_bond(tmp_path, mode, idle_bytes, status):
    host = tmp_path / "tree/gpu7"
    for name, count in ("eth0", 9 * 10**12), ("eth1", idle_bytes):
        write(host / f"{'' if mode else 'bond0/'}{name}.txt",
              ethtool({"tx_bytes_phy": count, "rx_bytes_phy": count, "rx_crc_errors_phy": 0}))
    if mode:
        write(host / "bond0.txt", f"Bonding Mode: {mode}\nMII Status: up\n" + "".join(
            f"\nSlave Interface: eth{n}\nLink Failure Count: 0\n" for n in range(2)))
    run = triage(tmp_path, host.parent, status=status)
    assert named(run) == ({("gpu7 bond0", "path.bond_balance")} if status == 1 else set())


def test_firmware_and_settings_are_held_against_the_same_board(tmp_path):
    rule = "-" * 15 + "\n"
    text = "".join(
        f"{rule}{hosts} (3)\n{rule}driver: mlx5_core\nfirmware-version: {version}\n"
        f"/sys/class/net/eth0/ecn/roce_rp/rpg_time_reset:{period}\n" for hosts, version, period in (
            ("gpu[1-6]", "28.39.1002 (MT_0000000838)", 300),
            ("gpu7", "28.36.1010 (MT_0000000838)", 300), ("gpu8", "28.39.1002 (MT_0000000838)", 55),
            ("store1", "22.31.1014 (MT_0000000359)", 100)))
    run = triage(tmp_path, write(tmp_path / "eth0.txt", text), status=1)
    assert named(run) == {("gpu7 eth0", "host.firmware"), ("gpu8 eth0", "host.settings")}


def test_bad_input_gets_its_cause(tmp_path):
    link = healthy(random.Random(1))[0]
    less = ethtool({name: count * 9 // 10 for name, count in link.items()})
    first = write(tmp_path / "gpu1/eth0.txt", ethtool(link))
    assert "no counter that Anytest knows" in refusal(tmp_path, write(tmp_path / "a", "foo: 1\n"))
    assert "is empty" in refusal(tmp_path, write(tmp_path / "a", ""))
    assert "No such file" in refusal(tmp_path, tmp_path / "absent")
    assert "UTF-16" in refusal(tmp_path, write(tmp_path / "a", "r\0x\0"))
    assert "JSON is cut off" in refusal(tmp_path, write(tmp_path / "a", '[{"ifname":"mlx5_0",'))
    assert "another NIC" in refusal(tmp_path, write(tmp_path / "a", ethtool(link) + less))
    assert "different hosts" in refusal(tmp_path, first, write(tmp_path / "gpu2/eth0.txt", less))
    assert "different hosts" in refusal(tmp_path, *(
        write(tmp_path / name, f"root@{host}:~# ethtool -S eth0\n{less}")
        for name, host in (("before.txt", "a"), ("after.txt", "b"))))
    assert "earlier reading" in refusal(tmp_path, first, write(tmp_path / "after.txt", less))
    assert "one source" in refusal(tmp_path, first, "--hosts", "a")


@pytest.mark.parametrize("name, text, said", [
    ("gpu002/eth1.txt", "ssh: connect to host gpu002: No route to host", "1 NIC was skipped"),
    ("gpu002/eth1.txt", "rx_crc_errors_phy: 1.2K\nrx_discards_phy: 0", '"1.2K", which is no count'),
    ("gpu002/eth1.txt", "NIC statistics:\n     rx_packets: 5", "1 NIC was skipped"),
    ("copy/gpu002/eth1.txt", "rx_crc_errors_phy: 77", "another file gave")])
def test_what_was_read_in_part_is_not_clean(tmp_path, name, text, said):
    tree = write_tree(tmp_path / "tree", fleet(4, 2))
    write(tree / name, text)
    assert said in triage(tmp_path, tree, status=3).result["verdict"]


def test_names_stay_text_in_the_page_and_the_draft(tmp_path):
    host = '</script><b>"; x'
    label = json.dumps(host)
    run = triage(tmp_path, write(tmp_path / "metrics", (
        f'node_infiniband_link_downed_total{{device="mlx5_0",instance={label}}} 90\n')), status=1)
    assert named(run) == {(f"{host} mlx5_0", "path.outage")}
    assert "</script><b>" not in (run.folder / "report.html").read_text()
    anytest("diagnose", "--testbed", run.folder / "suspects.cfg", "--dry-run", status=0)


def spoil(host):
    host.write(FUNCTION, current_link_width=4, current_link_speed="8.0 GT/s PCIe",
               max_link_width=16, max_link_speed="16.0 GT/s PCIe")
    host.write(f"{PORT}/counters", link_downed=212)
    for role in "np", "rp":
        host.write(f"class/net/mock0/ecn/roce_{role}/enable", **dict.fromkeys("01234567", 0))


def triage_live(folder, hosts, far_command, status):
    """The stand-in for ssh runs `far_command` in place of its own."""
    environment, sets = reach_by_mock_ssh(folder)
    environment.pop("SLURM_JOB_ID", None)
    ssh = folder / "bin/ssh"
    ssh.write_text(ssh.read_text().replace('exec sh -c "$*"', far_command))
    return triage(folder, "--hosts", hosts, "--interval", "100ms", sets=sets, status=status,
                  env=environment)


def test_live_hosts_are_read_twice_and_one_that_is_down_is_listed(tmp_path):
    hosts = [MockHost(tmp_path, f"n{n}", f"198.18.0.{n}/24") for n in range(1, 5)]
    spoil(hosts[1])
    hosts[2].write(f"{PORT}/hw_counters", packet_seq_err=0)
    run = triage_live(tmp_path, "n[1-5]", GROWING, status=1)
    assert named(run) == {("n2 mlx5_0", "host.pcie"), ("n2 mlx5_0", "rp.heeds_cnp"),
                          ("n3 mlx5_0", "path.loss")}  # and the link-downs are old
    assert [row["hosts"] for row in run.result["fleet"]["skipped"]] == ["n5"]
    assert 'address = "198.18.0.3"' in (run.folder / "suspects.cfg").read_text()
    anytest("diagnose", "--testbed", run.folder / "suspects.cfg", "--dry-run", status=0)


def test_the_doctor_applies_the_same_rules(tmp_path):
    host = MockHost(tmp_path)
    host.write(f"{PORT}/counters", link_downed=1)
    assert row_of(examine(host), "counters", "nic")[0] == "ok"
    spoil(host)
    rows = examine(host)
    for check, outcome, said in (("PCIe", "fail", "x4 Gen3"), ("flaps", "warn", "212 times"),
                                 ("congestion", "warn", "DCQCN off on every priority")):
        assert row_of(rows, check, "nic")[0] == outcome and said in row_of(rows, check, "nic")[1]
    rows = examine(host, {"declared.rp.controller": "rtt"})
    assert "congestion" not in {row["check"] for row in rows}


def lspci(lanes):
    return ("3b:00.0 Ethernet controller: Mellanox Technologies MT2892 Family [ConnectX-6 Dx]\n"
            "\tCapabilities: [60] Express (v2) Endpoint, MSI 00\n"
            "\t\tLnkCap:\tPort #0, Speed 16GT/s, Width x16, ASPM not supported\n"
            f"\t\tLnkSta:\tSpeed 16GT/s, Width x{lanes}\n")


def test_lspci_of_one_card_is_read_and_that_of_many_is_not(tmp_path):
    for (host, rail), nic in fleet(6, 2).items():
        cards = {ODD: lspci(4), ("gpu005", 0): lspci(16) + lspci(1)}.get((host, rail), lspci(16))
        write(tmp_path / f"tree/{host}/eth{rail}.txt", ethtool(nic[0]) + cards)
    assert named(triage(tmp_path, tmp_path / "tree", status=1)) == {("gpu003 eth1", "host.pcie")}


@pytest.mark.parametrize("own_file", [False, True])
def test_a_speed_belongs_to_the_interface_that_ethtool_names(tmp_path, own_file):
    texts = {}
    for (host, rail), nic in fleet(6, 2).items():
        speed = 25000 if (host, rail) == ("gpu003", 0) else 100000
        counters = f"{host}/eth{rail}.txt" if own_file else f"{host}.txt"
        texts[counters] = f"eth{rail}\n{ethtool(nic[0])}" + texts.get(counters, "")
        links = f"{host}/links.txt" if own_file else counters
        texts[links] = texts.get(links, "") + f"Settings for eth{rail}:\n\tSpeed: {speed}Mb/s\n"
    for name, text in texts.items():
        write(tmp_path / "tree" / name, text)
    run = triage(tmp_path, tmp_path / "tree", status=1)
    assert named(run) == {("gpu003 eth0", "host.settings")}


@pytest.mark.parametrize("dates", [
    ("Sun May  4 12:59:30 PM UTC 2031", "Sun May  4 01:00:30 PM UTC 2031"),
    ("Sun 04 May 2031 11:59:30 AM CEST", "Sun 04 May 2031 12:00:30 PM CEST"),
    ("Sun, 04 May 2031 12:59:30 +0200", "Sun, 04 May 2031 04:00:30 -0700"),
    ("Sun  4 May 12:59:30 BST 2031", "Sun  4 May 13:00:30 BST 2031")])
def test_dates_of_the_english_locales_tell_the_paused_share(tmp_path, dates):
    text = "".join(f"{date}\n" + ethtool({"rx_prio3_pause_duration": 12_000_000 * n})
                   for n, date in enumerate(dates))
    run = triage(tmp_path, write(tmp_path / "gpu001/eth0.txt", text), status=1)
    assert "20% of the time" in run.result["verdict"]


@pytest.mark.parametrize("lost", ["2", "[1-2]", "[1-3]"])
def test_a_host_that_is_lost_after_one_reading_is_not_judged_by_its_totals(tmp_path, lost):
    for n in range(1, 4):
        MockHost(tmp_path, f"n{n}", f"198.18.0.{n}/24").write(f"{PORT}/counters", link_downed=212)
    run = triage_live(tmp_path, "n[1-3]", f"""case "$ANYTEST_SYSFS $*" in
*/n{lost}/sys*--counters*) exec bash -c 'exec sh -c "$0" < <(sed -u /sync/q)' "$*";; esac
exec sh -c "$*" """, status=3)
    assert {row["hosts"] for row in run.result["fleet"]["skipped"]} == {f"n{lost}"}
