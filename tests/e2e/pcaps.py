"""Makes RoCE frames and capture files in many forms, sharing no code with the programs."""
import ipaddress
import struct
import zlib
from collections import namedtuple

Frame = namedtuple("Frame", "time_ns data")
EPOCH_NS = 1_700_000_000 * 10**9
MACS = bytes.fromhex("020000000002020000000001")
ETHERNET, RAW_IP, COOKED_V1, COOKED_V2, ERF, INFINIBAND = 1, 101, 113, 276, 197, 247


def icrc(packet):
    """The ICRC of an IP packet that ends before it."""
    masked = bytearray(packet)
    if packet[0] >> 4 == 4:
        udp, variant = (packet[0] & 15) * 4, [1, 8, 10, 11]
    else:
        udp, variant = 40, [1, 2, 3, 7]
        masked[0] |= 15
    for at in variant + [udp + 6, udp + 7, udp + 12]:
        masked[at] = 255
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def ip_frame(src, dst, protocol, body, tos=0, options=b""):
    addresses = ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed
    if ":" in src:
        header = struct.pack(">HIHBB", 0x86dd, 6 << 28 | tos << 20, len(body), protocol, 64)
    else:
        size = 20 + len(options)
        header = struct.pack(">HBBHIBBH", 0x0800, 0x40 | size // 4, tos, size + len(body), 0x4000,
                             64, protocol, 0)
    return MACS + header + addresses + options + body


def udp(src_port, dst_port, body):
    return struct.pack(">HHHH", src_port, dst_port, 8 + len(body), 0) + body


def roce(src, dst, opcode, qp, psn, rest=b"", port=0xc000, tos=2, options=b"", ack_req=False):
    """A frame whose BTH is followed by `rest`: extension headers and payload."""
    body = struct.pack(">BBHII", opcode, 0x40, 0xffff, qp, ack_req << 31 | psn % 2**24)
    body += rest + bytes(4)
    frame = ip_frame(src, dst, 17, udp(port, 4791, body), tos, options)[:-4]
    return frame + icrc(frame[14:])


def reth(size):
    return struct.pack(">QII", 0x1000, 7, size)


def aeth(syndrome=0x1f):
    return struct.pack(">I", syndrome << 24 | 1)


def pause(quanta):
    """A PFC frame, from {priority: quanta}."""
    times = [quanta.get(priority, 0) for priority in range(8)]
    return (bytes.fromhex("0180c2000001") + MACS[6:] + struct.pack(
        ">11H", 0x8808, 0x0101, sum(1 << priority for priority in quanta), *times)).ljust(60, b"\0")


def timed(frames, gap_ns=1000):
    return [Frame(EPOCH_NS + n * gap_ns, data) for n, data in enumerate(frames)]


def pcap(frames, link=ETHERNET, order="<", nano=False, snap=262144):
    parts = [struct.pack(order + "IHHIIII", 0xa1b23c4d if nano else 0xa1b2c3d4, 2, 4, 0, 0, snap,
                         link)]
    for time_ns, data in frames:
        seconds, ns = divmod(time_ns, 10**9)
        parts += [struct.pack(order + "IIII", seconds, ns if nano else ns // 1000,
                              len(data[:snap]), len(data)), data[:snap]]
    return b"".join(parts)


def pcapng(frames, order="<", links=(ETHERNET, ETHERNET), digits=9):
    """The frames, spread over interfaces of unequal snap length, each in its link's form."""
    def block(kind, layout, *fields, tail=b""):
        body = struct.pack(order + layout, *fields) + tail + bytes(-len(tail) % 4)
        size = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + size + body + size

    parts = [block(0x0a0d0d0a, "IHHq", 0x1a2b3c4d, 1, 0, -1)]
    parts += [block(1, "HHIHHB3xI", link, 0, 65535 + n, 9, 1, digits, 0)
              for n, link in enumerate(links)]
    for n, (time_ns, data) in enumerate(frames):
        data = {COOKED_V1: cooked_v1(data), COOKED_V2: cooked_v2(data), RAW_IP: data[14:],
                ERF: erf(Frame(time_ns, data))}.get(links[n % len(links)], data)
        parts.append(block(6, "5I", n % len(links), *divmod(time_ns * 10**digits // 10**9, 2**32),
                           len(data), len(data), tail=data))
    return b"".join(parts)


def erf(frame, kind=2, extensions=0):
    """An ERF record, padded to 8 bytes. An Ethernet one has an FCS."""
    data = frame.data + (bytes(4) if kind == 2 else b"")
    body = b"".join(bytes([(n > 0) << 7 | 17]) + bytes(7) for n in reversed(range(extensions)))
    body += (bytes(2) if kind == 2 else b"") + data
    body += bytes(-len(body) % 8)
    return struct.pack("<Q", (frame.time_ns << 32) // 10**9) + struct.pack(
        ">BBHHH", (extensions > 0) << 7 | kind, 4, 16 + len(body), 0, len(data)) + body


def read_pcap(path):
    """The frames of a little-endian, microsecond pcap file."""
    data, at, frames = path.read_bytes(), 24, []
    assert data[:4] == bytes.fromhex("d4c3b2a1")
    while at < len(data):
        seconds, us, size, _ = struct.unpack_from("<IIII", data, at)
        frames.append(Frame(seconds * 10**9 + us * 1000, data[at + 16:at + 16 + size]))
        at += 16 + size
    return frames


def tagged(frame, *types):
    return frame[:12] + b"".join(struct.pack(">HH", kind, 100) for kind in types) + frame[12:]


def cooked_v1(frame):
    return struct.pack(">HHH8s", 0, 1, 6, frame[6:12]) + frame[12:]


def cooked_v2(frame):
    return frame[12:14] + struct.pack(">HIHBB8s", 0, 2, 1, 0, 6, frame[6:12]) + frame[14:]


def gre(header_hex, body, ends=("192.0.2.1", "192.0.2.2"), tos=0):
    return ip_frame(*ends, 47, bytes.fromhex(header_hex) + body, tos)


def erspan_ii(frame):
    return gre("1000 88be 00000001 1001000100000000", frame)


def vxlan(frame, ends=("192.0.2.1", "192.0.2.2"), tos=0):
    return ip_frame(*ends, 17, udp(50000, 4789, bytes.fromhex("0800000000002a00") + frame), tos)
