"""What the tests of a capture's verdict share."""
import pytest


def found(result):
    return [(entry["key"], entry["role"], entry["device"]) for entry in result["findings"]]


def row(result, *names):
    return tuple(result["connections"][0][name] for name in names)


def warned(result, words):
    return any(words in warning for warning in result["warnings"])


def assert_figure(result, key, truth, share):
    entry = result["measured"][key]
    assert entry["low"] <= truth <= entry["high"]
    assert entry["value"] == pytest.approx(truth, rel=share)


def keys(result):
    return [entry["key"] for entry in result["findings"]]


def blamed(result):
    """The findings against a device."""
    return [entry for entry in found(result) if entry[1] != "path"]
