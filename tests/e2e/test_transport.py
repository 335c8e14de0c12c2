"""The emulated RC ends and the rules, against the model, judged from the records."""
import numpy as np
import pytest

from by_hand import Pipeline
from harness import ACK, ACK_REQ, CNP, DROPPED, ICRC_BAD, ICRC_GOOD, INJECTED, STAMPED, VERBS

US = 1000
READ_REQUEST, NAK, RNR, CE, COMPLETED = 0x0c, 0x60, 0x20, 3, 2
FIRST_PSN = 0xfffff8  # every flow wraps in its second message
MESSAGES, PACKETS, QPS = 4, 6, 2
PSNS = MESSAGES * PACKETS
TIMEOUT_NS = 4096 << 4
HIT_FLOW, HIT_PSN = 1, 9
PACKET_NS = 90
ROLES, VERB_NAMES = ["np", "rp", "cp"], ["write", "send", "read"]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with Pipeline(tmp_path_factory.mktemp("transport")) as running:
        yield running


def settings(**keys):
    words = {key: f'"{value}"' if isinstance(value, str) else str(value).lower()
             for key, value in keys.items()}
    return "{ " + " ".join(f"{key} = {word};" for key, word in words.items()) + " }"


class Exchange:
    """A few messages on each of two QPs. PSNs count from the first, across the wrap."""

    def __init__(self, pipeline, role, verb="write", rules=(), duration="1ms", **flows):
        flows = dict(verb=verb, qps=QPS, messages=MESSAGES, message=PACKETS * 1024 - 5,
                     first_psn=FIRST_PSN, ack_timeout=4, open_loop=False) | flows
        self.role, self.read = role, verb == "read"
        self.trial = pipeline.trial(
            f'role = "{role}"; duration = "{duration}"; flows = ({settings(**flows)});'
            f'rules = ({", ".join(settings(**rule) for rule in rules)});')
        self.sent, self.received = self.trial.records("tx0"), self.trial.records("rx0")
        for rows in (self.sent, self.received):
            rows["psn"] = (rows["psn"] - FIRST_PSN) % (1 << 24)
            assert np.all(np.diff(rows["time_ns"]) >= 0)
        self.we_send_data = role == "cp" or (role == "np") != self.read

    def data(self, flow=HIT_FLOW, rows=None):
        """By default where the rules met it: as sent if we send it, else as received."""
        if rows is None:
            rows = self.sent if self.we_send_data else self.received
        return rows[(rows["flow"] == flow) & ~np.isin(rows["opcode"], [ACK, CNP, READ_REQUEST])]

    def of_opcode(self, opcode, flow=HIT_FLOW):
        """As sent, if an emulated end sends such packets."""
        ours = self.role != ("rp" if opcode == READ_REQUEST else "np")
        rows = self.sent if ours else self.received
        return rows[(rows["flow"] == flow) & (rows["opcode"] == opcode)]

    def replies(self, kind, flow=HIT_FLOW):
        rows = self.of_opcode(ACK, flow)
        return rows[rows["syndrome"] & 0x60 == kind]

    def asked_again(self, flow=HIT_FLOW):
        """The PSNs that NAKs, or repeated READ requests, went back to."""
        if not self.read:
            return list(self.replies(NAK, flow)["psn"])
        psns = self.of_opcode(READ_REQUEST, flow)["psn"]
        return list(psns[1:][np.diff(psns) <= 0])

    def statuses(self, flow):
        steps = self.trial.records("verbs")
        return list(steps[(steps["kind"] == VERBS) & (steps["opcode"] == COMPLETED) &
                          (steps["flow"] == flow)]["syndrome"])

    def assert_complete(self):
        for flow in range(QPS):
            if self.read:
                rows = self.sent if self.role == "rp" else self.received
                assert set(self.data(flow, rows)["psn"]) == set(range(PSNS))
            else:
                assert self.replies(0, flow)[-1]["psn"] == PSNS - 1
            if self.role == "rp":
                assert self.statuses(flow) == [0] * MESSAGES
        assert self.trial.counter("tx_qp_failures") == self.trial.counter("verbs_errors") == 0

    def assert_untouched(self, flow):
        rows = self.data(flow)
        assert list(rows["psn"]) == list(range(PSNS))
        assert not np.any(rows["flags"] & (INJECTED | DROPPED))
        assert self.asked_again(flow) == []


def hit(action, **more):
    return dict(action=action, flow=HIT_FLOW, psn=HIT_PSN, round=1) | more


def flagged(rows, flag):
    return list(rows[rows["flags"] & flag != 0]["psn"])


def times_of(rows, psn):
    return rows[rows["psn"] == psn]["time_ns"]


def everywhere(test):
    return pytest.mark.parametrize("role", ROLES)(pytest.mark.parametrize("verb", VERB_NAMES)(test))


@everywhere
def test_without_rules_every_packet_goes_once(pipeline, role, verb):
    exchange = Exchange(pipeline, role, verb)
    exchange.assert_complete()
    first, middle, last = {"write": (6, 7, 8), "send": (0, 1, 2), "read": (13, 14, 15)}[verb]
    for flow in range(QPS):
        exchange.assert_untouched(flow)
        assert list(exchange.data(flow)["opcode"]) == [first, *[middle] * 4, last] * MESSAGES
    assert np.all(exchange.received["flags"] & ICRC_GOOD)
    assert exchange.trial.counter("tx_timeouts") == 0


@everywhere
@pytest.mark.parametrize("rule", [hit("drop"), hit("corrupt"), hit("reorder", distance=2),
                                  hit("delay", delay="20us")], ids=lambda rule: rule["action"])
def test_a_missing_packet_makes_the_requester_go_back_to_it(pipeline, role, verb, rule):
    exchange = Exchange(pipeline, role, verb, [rule])
    exchange.assert_complete()
    exchange.assert_untouched(1 - HIT_FLOW)
    rows, action = exchange.data(), rule["action"]
    assert flagged(rows, INJECTED) == [HIT_PSN]
    # An overtaken READ response may be back before the request for it has left.
    overtaken = exchange.read and action == "reorder"
    assert exchange.asked_again()[0] in (HIT_PSN, HIT_PSN + overtaken)
    assert list(rows["psn"]).count(HIT_PSN + 1) >= 2
    assert [list(rows["psn"]).count(psn) for psn in range(HIT_PSN)] == [1] * HIT_PSN
    assert exchange.trial.counter("tx_timeouts") == 0

    ignored = action == "drop" or (action == "corrupt" and not exchange.we_send_data)
    assert flagged(rows, DROPPED) == [HIT_PSN] * ignored
    if exchange.we_send_data and action == "corrupt":
        assert flagged(rows, ICRC_BAD) == [HIT_PSN]
        assert exchange.trial.counter("rx_icrc_bad") == (role == "cp")
    if exchange.we_send_data and action == "reorder":
        assert list(rows["psn"][HIT_PSN:HIT_PSN + 4] - HIT_PSN) == [1, 2, 0, 3]
    if exchange.we_send_data and action == "delay":
        held_ns = rows[rows["flags"] & INJECTED != 0]["time_ns"][0] - rows[HIT_PSN - 1]["time_ns"]
        assert 20 * US <= held_ns <= 20 * US + 3 * PACKET_NS


@everywhere
def test_a_duplicate_is_harmless(pipeline, role, verb):
    exchange = Exchange(pipeline, role, verb, [hit("duplicate")])
    exchange.assert_complete()
    assert exchange.asked_again() == []
    assert flagged(exchange.data(), INJECTED) == [HIT_PSN] * (1 + exchange.we_send_data)
    if verb != "read":
        assert HIT_PSN in exchange.replies(0)["psn"]  # unasked, so only for the duplicate


@everywhere
def test_a_mark_hits_one_packet(pipeline, role, verb):
    exchange = Exchange(pipeline, role, verb, [hit("mark")])
    exchange.assert_complete()
    rows = exchange.data()
    assert flagged(rows, INJECTED) == [HIT_PSN]
    assert list(rows[rows["tos"] & 3 == CE]["psn"]) == [HIT_PSN] * exchange.we_send_data
    if role == "cp":
        arrived = exchange.data(rows=exchange.received)
        assert list(arrived[arrived["tos"] & 3 == CE]["psn"]) == [HIT_PSN]
    elif verb != "read":
        assert [len(exchange.of_opcode(CNP, flow)) for flow in range(QPS)] == [0, 1]


@everywhere
@pytest.mark.parametrize("rounds", [[1, 2], [2]])
def test_rules_count_transmission_rounds(pipeline, role, verb, rounds):
    exchange = Exchange(pipeline, role, verb, [hit("drop", round=each) for each in rounds])
    exchange.assert_complete()
    rows = exchange.data()
    fates = list(rows[rows["psn"] == HIT_PSN]["flags"] & DROPPED)
    assert fates == ([DROPPED, DROPPED, 0] if 1 in rounds else [0])


@everywhere
def test_a_lost_last_packet_is_resent_after_the_timeout(pipeline, role, verb):
    exchange = Exchange(pipeline, role, verb, [hit("drop", psn=PSNS - 1)])
    exchange.assert_complete()
    lost_ns, again_ns = times_of(exchange.data(), PSNS - 1)
    assert TIMEOUT_NS <= again_ns - lost_ns <= TIMEOUT_NS + 15 * US
    assert exchange.trial.counter("tx_timeouts") == (role != "rp")


@everywhere
def test_the_requester_gives_up_after_its_retries(pipeline, role, verb):
    exchange = Exchange(pipeline, role, verb, [hit("drop", psn=0, round="any")], retries=3)
    assert flagged(exchange.data(), DROPPED) == [0] * 4
    exchange.assert_untouched(1 - HIT_FLOW)
    if role == "rp":
        assert exchange.statuses(HIT_FLOW)[0] == 12  # IBV_WC_RETRY_EXC_ERR
    else:
        assert exchange.trial.counter("tx_qp_failures") == 1


@pytest.mark.parametrize("role", ROLES)
def test_a_lost_read_request_is_repeated(pipeline, role):
    exchange = Exchange(pipeline, role, "read", [hit("drop", on="read_request", psn=PACKETS)])
    exchange.assert_complete()
    assert flagged(exchange.of_opcode(READ_REQUEST), DROPPED) == [PACKETS]
    assert list(exchange.replies(NAK)["psn"]) == [PACKETS]


def reply_rule(action, verb, psn=PACKETS):
    return hit(action, psn=psn, on="read_request" if verb == "read" else "data")


@pytest.mark.parametrize("role", ["rp", "cp"])
@pytest.mark.parametrize("verb", VERB_NAMES)
class TestTheEmulatedRespondersRules:
    def requests(self, exchange):
        rows = exchange.received
        return rows[(rows["flow"] == HIT_FLOW) & (rows["opcode"] <= READ_REQUEST)]

    def test_cnp(self, pipeline, role, verb):
        exchange = Exchange(pipeline, role, verb, [reply_rule("cnp", verb)])
        exchange.assert_complete()
        cnp, = exchange.of_opcode(CNP)
        assert cnp["tos"] >> 2 == 48 and len(exchange.of_opcode(CNP, 1 - HIT_FLOW)) == 0
        assert 0 < cnp["time_ns"] - times_of(self.requests(exchange), PACKETS)[0] <= 3 * US

    def test_nak(self, pipeline, role, verb):
        exchange = Exchange(pipeline, role, verb, [reply_rule("nak", verb)])
        exchange.assert_complete()
        assert flagged(exchange.replies(NAK), INJECTED) == [PACKETS]
        first_ns, again_ns = times_of(self.requests(exchange), PACKETS)
        assert again_ns - first_ns < TIMEOUT_NS / 4

    def test_rnr(self, pipeline, role, verb):
        exchange = Exchange(pipeline, role, verb, [reply_rule("rnr", verb)], rnr_timer=7)
        exchange.assert_complete()
        rnr, = exchange.replies(RNR)
        assert (rnr["psn"], rnr["syndrome"]) == (PACKETS, RNR | 7)
        waited_ns = times_of(self.requests(exchange), PACKETS)[1] - rnr["time_ns"]
        assert 120 * US <= waited_ns <= 130 * US

    def test_withhold_ack(self, pipeline, role, verb):
        last = PSNS - (PACKETS if verb == "read" else 1)
        exchange = Exchange(pipeline, role, verb, [reply_rule("withhold_ack", verb, last)])
        exchange.assert_complete()
        first_ns, again_ns = times_of(self.requests(exchange), last)
        assert TIMEOUT_NS <= again_ns - first_ns <= TIMEOUT_NS + 15 * US


@pytest.mark.parametrize("role", ROLES)
def test_sends_beyond_the_receives_meet_rnr_again_and_again(pipeline, role):
    exchange = Exchange(pipeline, role, "send", receives=2, rnr_timer=7)
    rnrs = exchange.replies(RNR)
    assert set(rnrs["psn"]) == {2 * PACKETS} and len(rnrs) >= 7
    assert np.all(np.abs(np.diff(rnrs["time_ns"]) - 126 * US) <= 6 * US)


@pytest.mark.parametrize("role", ["rp", "cp"])
def test_acks_are_coalesced_and_the_rest_follow_after_the_delay(pipeline, role):
    exchange = Exchange(pipeline, role, ack_coalesce=3, ack_delay="30us")
    exchange.assert_complete()
    acks = exchange.replies(0)
    assert list(acks["psn"]) == [3 * PACKETS - 1, PSNS - 1]
    arrived_ns, = times_of(exchange.data(rows=exchange.received), PSNS - 1)
    assert 30 * US <= acks[-1]["time_ns"] - arrived_ns <= 32 * US


def test_the_window_and_ack_every_are_kept(pipeline):
    exchange = Exchange(pipeline, "np", window=4, ack_every=2, message=PSNS * 1024, messages=1)
    exchange.assert_complete()
    rows, acks = exchange.data(), exchange.replies(0)
    assert flagged(rows, ACK_REQ) == list(range(1, PSNS, 2))
    for row in rows:
        acked = max(acks[acks["time_ns"] <= row["time_ns"]]["psn"], default=-1)
        assert row["psn"] - acked <= 4


@pytest.mark.parametrize("role, flows", [
    ("rp", {}), ("rp", dict(message="4KiB", depth=32)), ("np", dict(message=64)),
    ("np", dict(ack_timeout=3)), ("cp", dict(window=4096, message=512))], ids=str)
def test_long_windows_of_virtual_time_slow_no_flow(pipeline, role, flows):
    flows = dict(qps=1, messages="unlimited", message="64KiB", ack_timeout=14) | flows
    exchange = Exchange(pipeline, role, duration="600us", **flows)
    rows = exchange.data(0)
    rows = rows[rows["time_ns"] < 600 * US]
    assert np.all(np.diff(rows["psn"]) == 1)
    assert rows["wire_bytes"].sum() * 8 / (600 * US) == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize("selector, expected", [
    (dict(every=8), [7, 15, 23]), (dict(psn=4, psns=3), [4, 5, 6]),
    (dict(every=2, limit=3), [1, 3, 5]), ({"from": "10us", "until": "15us"}, [6, 7, 8])], ids=str)
def test_selectors(pipeline, selector, expected):
    exchange = Exchange(pipeline, "np", rules=[dict(action="mark", flow=0) | selector], rate="10%")
    assert flagged(exchange.data(0), INJECTED) == expected
    exchange.assert_untouched(1)


@everywhere
def test_random_faults_of_every_kind_are_survived(pipeline, role, verb):
    rules = [dict(action=action, probability=0.03, delay="7us") if action == "delay" else
             dict(action=action, probability=0.03)
             for action in ("drop", "corrupt", "duplicate", "reorder", "delay")]
    exchange = Exchange(pipeline, role, verb, rules, duration="3ms")
    assert flagged(np.concatenate([exchange.data(0), exchange.data(1)]), INJECTED)
    exchange.assert_complete()


@pytest.mark.parametrize("timing, expected_us", [
    ('period = "100us"; from = "50us"; until = "350us";', [50, 150, 250]),
    ('period = "100us"; limit = 2;', [0, 100]),
    ('at = ["10us", "11us", "400us"];', [10, 11, 400]),
    ('at = ["10us", "20us", "30us", "40us"]; from = "15us"; limit = 2;', [20, 30])])
def test_cnps_by_the_clock(pipeline, timing, expected_us):
    trial = pipeline.trial('role = "rp"; duration = "500us"; flows = ({ qps = 2; });'
                           f'rules = ({{ action = "cnp"; flow = 1; {timing} }});')
    sent, received = trial.records("tx0"), trial.records("rx0")
    cnps = sent[sent["opcode"] == CNP]
    assert set(cnps["flow"]) == {1}
    assert list(cnps["time_ns"]) == pytest.approx([us * US for us in expected_us], abs=10)
    assert np.sum(received["flow"] == 1) < 0.9 * np.sum(received["flow"] == 0)


@pytest.mark.parametrize("message", [8, 1024, 2059])
def test_cp_frames_carry_their_departure_time(pipeline, message):
    trial = pipeline.trial('role = "cp"; duration = "200us"; flows = ({ senders = 3; qps = 2;'
                           f'rate = "30%"; jitter = 0.5; message = {message}; }});')
    sent, received = (np.sort(trial.records(stage), order=["flow", "time_ns"])
                      for stage in ("tx0", "rx0"))
    assert len(sent) == len(received) > 500 and set(sent["port"]) == {0, 1, 2}
    assert np.all(received["flags"] & (STAMPED | ICRC_GOOD) == STAMPED | ICRC_GOOD)
    assert np.array_equal(received["aux"] - trial.host["start_ns"], sent["time_ns"])
    assert np.all(np.abs(received["time_ns"] - sent["time_ns"] - 2500) <= 500)
