"""Collapse is measured against the link. Only the verdict allows for a declared slow egress."""
from test_coverage import seen, survey

SLOW = {"model.cp.rate": "60Gbps", "declared.cp.rate": "60Gbps"}


def test_a_declared_slow_egress_explains_the_low_goodput(tmp_path):
    result = survey(tmp_path, "diagnose", sets=SLOW, status=0)
    assert seen(result) == ["collapse", "slow"]
    assert "the declared cp.rate of 60 Gb/s explains the low goodput" in result["verdict"]


def test_a_collapse_behind_a_declared_slow_egress_is_still_harm(tmp_path):
    sets = {**SLOW, "model.rp.first_cut": 0.9, "declared.rp.first_cut": 0.9}
    result = survey(tmp_path, "diagnose", "--symptom", "collapse", "--role", "cp", senders=8,
                    sets=sets, status=3)
    assert result["verdict"].startswith("Simulated: no verdict, because collapse appeared")
