"""The verbs stage on the model's NICs, where its timing is exact."""
import numpy

from harness import COMPLETED, POSTED, RECEIVE_COMPLETED, run


def steps_of(tmp_path, flows):
    (tmp_path / "e2e.cfg").write_text(f'role = "e2e"; duration = "1ms"; flows = ({{ {flows} }});')
    steps = run(tmp_path / "run", tmp_path / "e2e.cfg").records("model-verbs")
    assert (numpy.diff(steps["time_ns"].astype("int64")) >= 0).all()
    assert (steps["syndrome"] == 0).all()
    return [steps[steps["opcode"] == step] for step in (POSTED, COMPLETED, RECEIVE_COMPLETED)]


def test_a_paced_sender_posts_at_its_rate_in_wire_bytes(tmp_path):
    # A SEND of 168 bytes takes 250 on the wire: 2 us at 1 Gb/s.
    posts, ends, receives = steps_of(tmp_path, 'verb = "send"; message = 168; qps = 4; '
                                               'rate = "1Gbps";')
    assert set(numpy.diff(posts["time_ns"])) == {2000}
    assert list(posts["flow"][:5]) == [0, 1, 2, 3, 0]
    assert len(posts) == len(ends) == len(receives) == 500


def test_more_qps_and_posts_than_the_command_ring_holds(tmp_path):
    posts, ends, _ = steps_of(tmp_path, "qps = 65536; message = 8; messages = 1;")
    assert len(set(posts["flow"])) == len(posts) == len(ends) == 65536
