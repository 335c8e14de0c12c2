"""What the shipped go-back-N scenarios must show of a sound NIC, on any testbed."""
VERBS = ("write", "send", "read")

# scenario: {check: the verbs for which it must have held}
EXPECTED = {
    "np/loss": {
        "np.answers_requests": VERBS, "np.naks_gap": VERBS, "np.nak_names_gap": VERBS,
        "np.naks_once": VERBS, "np.acks_in_order": VERBS, "np.replays_reads": ["read"],
    },
    "np/disorder": {
        "np.acks_duplicates": ["write", "send"], "np.replays_reads": ["read"],
        "np.naks_reordering": ["write"], "np.wraps_psn": ["write"],
    },
    "np/bad-icrc": {"np.drops_bad_icrc": VERBS},
    "np/rnr-timer": {"np.rnr_code_as_set": ["send"]},
    "rp/go-back-n": {
        "rp.heeds_nak": VERBS, "rp.resumes_at_nak": VERBS, "rp.resends_all": VERBS,
        "rp.rereads_remainder": ["read"], "rp.recovers_lost_resend": VERBS,
        "rp.waits_out_rnr": ["send"],
    },
    "rp/tail-loss": {"rp.resends_on_timeout": VERBS, "rp.uses_all_retries": VERBS},
}


def assert_held(result, scenario):
    for check, verbs in EXPECTED[scenario].items():
        entry = result["measured"].get(check)
        assert entry and entry["value"] is True, f"{check}: {entry} {result['findings']}"
        assert all(entry["held"][verb] for verb in verbs), f"{check}: {entry['held']}"
