"""Model testbeds for tests and campaigns: the shipped one with fewer NICs, and random worlds."""
import json
import math
import random
import re
import shutil
from dataclasses import dataclass, field, replace

from harness import ROOT, anytest, set_flags

SENDERS = 3
FRAME_BYTES = 4178  # MTU 4096 on the wire
QP_TIMEOUT_NS = 4096 << 14

UNITS = {key: unit for unit, keys in {
    "ns": "np.cnp_interval np.nak_latency rp.decrease_period rp.alpha_half_life rp.target_rtt "
          "rp.increase_period rp.nak_reaction rp.ack_timeout rp.ets_latency",
    "bps": "np.drain_rate rp.ai_rate rp.hai_rate rp.min_rate cp.rate",
    "B": "rp.byte_reset cp.buffer cp.kmin cp.kmax cp.xoff cp.headroom",
}.items() for key in keys.split()}
NIC_DEFAULTS = {
    "np.cnp_interval": 4e3, "np.limiter_scope": "qp", "np.cnp_capacity": "unlimited",
    "np.cnp_on_nak": False, "np.nak_latency": 2e3, "np.drain_rate": "unlimited",
    "np.reorder_window": 0, "rp.controller": "dcqcn", "rp.target_rtt": 20e3, "rp.first_cut": 0.5,
    "rp.decrease_period": 4e3, "rp.alpha_half_life": 142e3, "rp.increase_period": 300e3,
    "rp.byte_reset": 2e6, "rp.ai_rate": 5e6, "rp.hai_rate": 50e6, "rp.min_rate": 100e6,
    "rp.clamp_target": False, "rp.limiter_scope": "qp", "rp.nak_reaction": 3e3,
    "rp.ack_timeout": "qp", "rp.recovery": "go_back_n", "rp.ets_latency": 0,
    "rp.heeds_pause": True,
}
DCQCN_KEYS = {f"rp.{name}" for name in (
    "first_cut decrease_period alpha_half_life increase_period byte_reset ai_rate hai_rate "
    "min_rate clamp_target limiter_scope").split()}
PFC_KEYS = {"cp.xoff", "cp.headroom", "rp.heeds_pause"}
VARIANT_LACKS = {"connectx": set(), "ns3": {"rp.byte_reset"},
                 "sigcomm15": {"rp.decrease_period", "rp.clamp_target"}}

# Each shows a symptom, if the world has it. The cheapest comes first.
LOADS = {"e2e/full-rate": {},
         "e2e/incast": {"flows.senders": SENDERS, "flows.rate": f"{100 * SENDERS}%"},
         "e2e/three-senders": {}, "e2e/class-latency": {"duration": "10ms"}}


def model_text(senders=SENDERS, declared=True):
    text = (ROOT / "conf" / "testbeds" / "model.cfg").read_text()
    text = re.sub(r' +\{ name = "sender[%d-9]".*?\},\n' % senders, "", text, flags=re.S)
    return text if declared else re.sub(r"declared = \{.*?\n\};\n", "", text, flags=re.S)


def write_testbed(path, senders=SENDERS, declared=True):
    path.write_text(model_text(senders, declared))
    return path


def log_uniform(dice, low, high):
    return math.exp(dice.uniform(math.log(low), math.log(high)))


def spelt(key, value):
    """A parameter's value, given in the units of result.json, as --set takes it."""
    if isinstance(value, (str, bool)):
        return str(value).lower()
    return f"{value:.4f}" if 0 < value < 1 else f"{round(value)}{UNITS.get(key, '')}"


@dataclass(frozen=True)
class Fault:
    key: str
    value: object
    trigger: dict = field(default_factory=dict)  # as a finding gives it
    device: str = None  # of several senders, the one that has it

    def sets(self):
        return ({"model.fault.key": self.key, "model.fault.value": spelt(self.key, self.value)}
                | {"model.fault.when": f"{what} >= {bound['at_least']}"
                   for what, bound in self.trigger.items()}
                | ({"model.fault.device": self.device} if self.device else {}))


@dataclass(frozen=True)
class World:
    name: str
    link_bps: float
    fabric: dict  # keys that are no device parameter, as --set takes them
    truth: dict  # every device parameter's healthy value, in the units of result.json
    fault: Fault = None

    def __str__(self):
        facts = [f"{self.link_bps // 10 ** 9}G", "lossless" if self.lossless else "lossy",
                 self.truth["rp.controller"].replace("dcqcn", self.fabric["model.dcqcn"]),
                 *(f"{key.split('.')[-1]}={self.fabric['model.' + key]}"
                   for key in ("switch.paths", "switch.spray", "link_delay", "noise")),
                 *(self.fault.sets().values() if self.fault else ())]
        return f"{self.name} ({' '.join(facts)})"

    @property
    def lossless(self):
        return self.fabric["model.switch.pfc"] == "true"

    @property
    def lacks(self):
        """The parameters of mechanisms that its devices do not have."""
        controller = self.truth["rp.controller"]
        return ((VARIANT_LACKS[self.fabric["model.dcqcn"]] if controller == "dcqcn" else DCQCN_KEYS)
                | ({"rp.target_rtt"} if controller != "rtt" else set())
                | ({"cp.buffer"} if self.lossless else PFC_KEYS))

    def sets(self, declared=True):
        sets = self.fabric | (self.fault.sets() if self.fault else {})
        for key, value in self.truth.items():
            sets[f"model.{key}"] = spelt(key, value)
            if declared and key not in self.lacks:
                sets[f"declared.{key}"] = spelt(key, value)
        return sets

    def command(self, *words, folder, declared=True, sets=None, **options):
        """Runs `anytest WORDS` on it. Returns the finished process, and the result or None."""
        shutil.rmtree(folder, ignore_errors=True)
        done = anytest(*words, "--testbed", "-", *set_flags(self.sets(declared) | (sets or {})),
                       "-o", folder, input=model_text(declared=False), **options)
        path = folder / "result.json"
        return done, json.loads(path.read_text()) if path.exists() else None

    def is_healthy(self, folder):
        """Whether its end-to-end loads show no symptom, and fail no QP."""
        for load, sets in LOADS.items():
            done, result = self.command("run", load, folder=folder, sets=sets)
            assert result, done.stderr
            shutil.rmtree(folder)
            if any(figure["value"] for key, figure in result["measured"].items()
                   if key.startswith("symptom.") or key == "e2e.errors"):
                return False
        return True


def draw_nics(dice, link_bps, round_trip_ns, spray, tuned):
    truth = dict(NIC_DEFAULTS)
    truth["rp.controller"] = dice.choices(("dcqcn", "rtt", "window"), (4, 1, 1))[0]
    if spray or dice.random() < 0.15:
        in_flight = link_bps * round_trip_ns / 8e9 / 1106
        truth["np.reorder_window"] = 2 ** math.ceil(math.log2(8 * in_flight + 256))
        truth["rp.recovery"] = dice.choice(("go_back_n", "selective"))
    if not tuned:
        return truth
    for key, value in NIC_DEFAULTS.items():
        if key in UNITS and not isinstance(value, str):
            truth[key] = round(value * log_uniform(dice, 0.5, 2))
    for key in ("rp.ai_rate", "rp.hai_rate"):
        truth[key] = round(truth[key] * math.sqrt(link_bps / 100e9))
    truth["rp.first_cut"] = round(dice.uniform(0.5, 0.7), 3)
    truth["rp.clamp_target"] = dice.random() < 0.2
    truth["np.cnp_on_nak"] = dice.random() < 0.3
    if dice.random() < 0.15:
        truth["rp.byte_reset"] = "off"
    return truth


def draw_switch(dice, link_bps, link_ns, round_trip_ns):
    kmin = 100e3 + dice.uniform(0.4, 1.2) * link_bps * round_trip_ns / 8e9
    kmax = kmin if dice.random() < 0.1 else kmin * dice.uniform(3, 6)
    xoff = max(kmax, 3 * kmin) * dice.uniform(0.7, 1.2)
    headroom = dice.uniform(1.5, 3) * (link_bps * (2 * link_ns + 2e3) / 8e9 + 3 * FRAME_BYTES)
    figures = {"cp.rate": link_bps, "cp.kmin": kmin, "cp.kmax": kmax, "cp.xoff": xoff,
               "cp.headroom": headroom, "cp.buffer": max(kmax, 3 * kmin) * dice.uniform(2.5, 4)}
    return {key: round(value) for key, value in figures.items()} | {
        "cp.pmax": round(log_uniform(dice, 0.1, 0.4), 3), "cp.scheduler": "fifo",
        "cp.mark_point": dice.choice(("enqueue", "dequeue"))}


def draw(seed, attempt=0, tuned=True):
    """A random world, which may not be healthy. Unless `tuned`, its NICs are at their defaults."""
    dice = random.Random(f"world {seed} {attempt}")
    link_bps = dice.choice((25, 50, 100, 200, 400, 800)) * 10 ** 9
    link_ns, noise_ns = round(log_uniform(dice, 1e3, 20e3)), round(dice.uniform(0, 3e3))
    round_trip_ns = 4 * link_ns + noise_ns + 1e3 + 2 * FRAME_BYTES * 8e9 / link_bps
    paths = dice.choice((1, 1, 1, 2, 2, 3, 4, 4, 6, 8))
    lossless, spray = dice.random() < 0.6, paths > 1 and dice.random() < 0.25
    truth = (draw_nics(dice, link_bps, round_trip_ns, spray, tuned)
             | draw_switch(dice, link_bps, link_ns, round_trip_ns))
    if lossless:
        truth["cp.buffer"] = 10 * (truth["cp.xoff"] + truth["cp.headroom"])
    variant = dice.choice(("connectx", "connectx", "sigcomm15", "ns3"))
    fabric = {
        "seed": seed, "link.rate": f"{link_bps}bps", "tester.lanes": dice.choice((1, 2)),
        "model.link_delay": f"{link_ns}ns", "model.noise": f"{noise_ns}ns",
        "model.dcqcn": variant, "model.switch.paths": paths,
        "model.switch.pfc": str(lossless).lower(), "model.switch.spray": str(spray).lower(),
        "model.tester.clock_offset": f"{dice.randrange(300)}us",
        "model.tester.lead": f"{dice.randrange(21)}us",
        "model.tester.max_pps": dice.randrange(25, 50) * 10 ** 6,
        "model.tester.tick": f"{dice.choice((0, 0, 500))}ns", "model.tester.pause_frames": "false",
    }
    return World(f"world-{seed}", link_bps, fabric, truth)


def first_healthy(seed, folder):
    """The number of the first attempt of draw() that is healthy."""
    return next(attempt for attempt in range(100) if draw(seed, attempt).is_healthy(folder))


def faulty_value(dice, world, key):
    """Another choice, or a figure 2 to 4 times off. None if the world cannot have such a fault."""
    truth, factor = world.truth, log_uniform(dice, 2, 4)
    choices = {"np.limiter_scope": ("source_ip", "port", "source_qpn"), "cp.scheduler": ("voq",),
               "rp.limiter_scope": ("dest_ip",), "cp.mark_point": ("enqueue", "dequeue"),
               "rp.controller": ("dcqcn", "rtt", "window", "none"),
               "rp.recovery": ("go_back_n", "selective")}
    own = {"rp.first_cut": dice.uniform(0.92, 0.95) if truth["rp.first_cut"] > 0.6 else 0.88,
           "rp.ets_latency": log_uniform(dice, 10e3, 100e3),
           "np.cnp_capacity": log_uniform(dice, 5e4, 1e6),
           "np.drain_rate": world.link_bps / factor, "cp.rate": world.link_bps / factor,
           "np.reorder_window": 0 if truth["np.reorder_window"] else 256,
           "cp.headroom": truth["cp.headroom"] / 3 / factor}
    if key in choices:
        return dice.choice([choice for choice in choices[key] if choice != truth[key]])
    if isinstance(truth[key], bool):
        return not truth[key]
    if key in own or truth[key] == "off":
        return own.get(key)
    value = {"qp": QP_TIMEOUT_NS}.get(truth[key], truth[key]) * factor ** dice.choice((-1, 1))
    cp = truth | {key: value}
    sloped = truth["cp.kmin"] < truth["cp.kmax"]
    fits = cp["cp.kmin"] <= cp["cp.kmax"] <= 0.8 * cp["cp.buffer"] and cp["cp.pmax"] <= 1
    return value if fits and (sloped or key != "cp.pmax") else None


def hiding_place(dice, key):
    """A threshold can be found only above the QPs and senders that measuring the key takes."""
    least = {"qps": {"np.limiter_scope": 4, "np.cnp_capacity": 8}.get(key, 3),
             "senders": 3 if key == "cp.scheduler" else 1 if key.startswith("rp") else 2}
    what = dice.choice(("qps", "qps", "senders", "mtu"))
    if what == "mtu":
        return {what: {"at_least": dice.choice((512, 1024, 2048, 4096))}}
    most = 256 if what == "qps" else SENDERS if key.startswith("rp") else 8
    return {what: {"at_least": round(log_uniform(dice, least[what] + 1, most))}}


def with_fault(world, attempt=0, role=None, hidden=0.3):
    """The world with one random fault, of which the share `hidden` lies behind a trigger."""
    dice = random.Random(f"fault {world.name} {attempt}")
    keys = [key for key in sorted(world.truth.keys() - world.lacks) if key.startswith(role or "")]
    value = None
    while value is None:
        key = dice.choice(keys)
        value = faulty_value(dice, world, key)
    trigger = hiding_place(dice, key) if dice.random() < hidden else {}
    alone = key.startswith("rp") and dice.random() < 0.4
    return replace(world, name=f"faulty-{world.name}", fault=Fault(
        key, value, trigger, f"sender{dice.randrange(SENDERS)}" if alone else None))
