"""report.html, opened in a real browser."""
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from harness import TIMEOUT, anytest, run, run_into
from pcaps import EPOCH_NS, Frame, pause, pcap, reth, roce, timed
from test_two_taps import LOSSES, story
from traced import trace

HOSTILE = "</script><!--<script>alert(1)</script><img src=x onerror=alert(2)> {{data}} &amp; '"
ZOOM = """<script>
const plot = document.querySelector(".plot"), box = plot.getBoundingClientRect();
const mouse = (type, share) => plot.querySelector("canvas:last-of-type").dispatchEvent(
  new MouseEvent(type, { bubbles: true, clientX: box.x + share * box.width, clientY: box.y + 99 }));
mouse("mousemove", 0.4); mouse("mousedown", 0.4); mouse("mousemove", 0.6); mouse("mouseup", 0.6);
document.body.dataset.zoomed = plot.graph.isZoomed("x");
</script></body>"""
# Unfolds the page, and counts in each chart the pixels of its curves, which alone have a colour.
INK = """<script>
const folds = [...document.querySelectorAll("details.part:not([open])")];
document.body.dataset.folded = folds.length;
for (const fold of folds) { fold.open = true; fold.dispatchEvent(new Event("toggle")); }
for (const plot of document.querySelectorAll(".plot")) {
  plot.graph.updateOptions({ underlayCallback: () => {} });
  const canvas = plot.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let ink = 0;
  for (let i = 0; i < data.length; i += 4)
    ink += data[i + 3] > 99 && Math.min(data[i], data[i + 1], data[i + 2]) < 140;
  plot.dataset.ink = ink;
}
</script></body>"""


class Page(HTMLParser):
    """What the browser made of a file: its elements, the text outside scripts, its console."""

    def __init__(self, path, profile):
        super().__init__()
        browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser",
                                                       "google-chrome"))), None)
        assert browser, "install chromium"
        done = subprocess.run(
            [browser, "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr",
             "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
             f"--user-data-dir={profile}", "--dump-dom", path.as_uri()],
            capture_output=True, text=True, timeout=TIMEOUT, check=True)
        # Debian 13's dygraphs remarks on the points that a zoom leaves beside the chart.
        self.console = [line for line in done.stderr.splitlines()
                        if ":CONSOLE" in line and " points out of X bounds:" not in line]
        self.elements, self.text = [], ""
        self.feed(done.stdout)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data

    def all(self, tag):
        return [attrs for name, attrs in self.elements if name == tag]

    def check(self):
        assert not self.console, "the page's scripts failed"
        assert self.all("body")[0].get("data-drawn") == "yes"
        assert not re.search(r"\b(undefined|NaN|null)\b|\[object", self.text)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "run"
    run(folder, "np/cnp-line-rate", {"duration": "1ms", "question": json.dumps(HOSTILE),
                                     "model.np.cnp_interval": "10us"})
    return folder / "report.html"


def changed(report, tmp_path, old, new):
    text = report.read_text()
    assert old in text
    (tmp_path / "changed.html").write_text(text.replace(old, new))
    return Page(tmp_path / "changed.html", tmp_path / "profile")


def test_it_draws_zoomable_charts_and_keeps_text_as_text(report, tmp_path):
    page = changed(report, tmp_path, "</body>", ZOOM)
    page.check()
    assert page.all("body")[0]["data-zoomed"] == "true"
    assert len(page.all("canvas")) >= 8
    assert "Simulated" in page.text and "not confirmed by a second trial" in page.text
    assert HOSTILE in page.text
    assert not page.all("img")
    links = [attrs[key] for _, attrs in page.elements for key in ("src", "href") if key in attrs]
    assert links == ["data:,"]
    assert "Permission is hereby granted" in page.text


def inks(page):
    return [int(div.get("data-ink", 0)) for div in page.all("div") if div.get("class") == "plot"]


def test_a_diagnosis_tells_its_story_first_and_draws_every_chart(tmp_path):
    anytest("diagnose", "--testbed", "cases/cnp-capacity", "--symptom", "collapse", "--role", "np",
            "-o", tmp_path / "run", status=1)
    page = changed(tmp_path / "run" / "report.html", tmp_path, "</body>", INK)
    page.check()
    places = [page.text.index(words) for words in (
        "SymptomCollapse", "CauseReceiver NIC", "ProofNot shown. There is no twin", "RemedyBring",
        "Cause: CNP rate as QPs grow", "Figures")]
    assert places == sorted(places)
    assert int(page.all("body")[0]["data-folded"]) >= 4
    assert len(inks(page)) > 4 and min(inks(page)) > 50


def test_a_script_error_is_caught(report, tmp_path):
    page = changed(report, tmp_path, "</body>", "<script>noSuchFunction()</script></body>")
    with pytest.raises(AssertionError, match="scripts failed"):
        page.check()


def test_an_applications_trace_has_its_tables(tmp_path):
    trace(tmp_path / "job", "count=100")
    anytest("analyze", tmp_path / "job")
    page = Page(tmp_path / "job" / "report.html", tmp_path / "profile")
    page.check()
    assert "trace of application" in page.text and "Layers" in page.text
    assert "false" not in page.text


def test_a_capture_has_a_report_too(tmp_path):
    frames = [roce("10.0.0.1", "10.0.0.2", 0x0a, 5, psn, reth(0)) for psn in range(50)]
    (tmp_path / "a.pcap").write_bytes(pcap(timed(frames)))
    anytest("analyze", tmp_path / "a.pcap", "-o", tmp_path / "out", status=0)
    page = Page(tmp_path / "out" / "report.html", tmp_path / "profile")
    page.check()
    assert page.all("canvas") and "Simulated" not in page.text


def test_a_captures_report_leads_with_its_harm_and_draws_it(tmp_path):
    sender, receiver = story(queue_ns=30_000)
    idle = timed([roce("10.0.0.1", "10.0.0.3", 0x0a, 5, psn, reth(0)) for psn in range(3000)])
    pauses = [Frame(EPOCH_NS + 10**6, pause({3: 65535})), Frame(EPOCH_NS + 1200_000, pause({3: 0}))]
    for name, frames in ("a", sorted(sender + idle + pauses)), ("b", receiver):
        (tmp_path / name).write_bytes(pcap(frames, nano=True))
    done = run_into(tmp_path / "out", "analyze", tmp_path / "a", tmp_path / "b", status=1)
    page = Page(done.folder / "report.html", tmp_path / "profile")
    page.check()
    places = [page.text.index(words) for words in (
        "Worst harm: the connection from 10.0.0.9", "Rate of each connection", "Connections",
        "Between the taps", "Figures")]
    assert places == sorted(places)
    table = page.text[places[2]:]
    assert table.index("10.0.0.9") < table.index("10.0.0.1")
    strips = {curve["style"]: [x for x, y in curve["points"] if y]
              for chart in done.charts if chart.get("leads") for curve in chart["curves"]}
    assert len(strips["losses"]) == sum(map(len, LOSSES.values()))
    assert (strips["pauses"][0], strips["pauses"][-1]) == pytest.approx((1e6, 1.2e6), rel=0.01)
    assert 1e6 < strips["marks"][0] < strips["marks"][-1] < 2.2e6


@pytest.mark.parametrize("scenario, sets, key, word", [
    ("np/cnp-capacity", {"model.np.cnp_capacity": 100_000}, "np.cnp_capacity", "unlimited"),
    ("rp/recovery", {"declared.rp.ai_rate": "none"}, "rp.ai_rate", "none")])
def test_a_zero_that_stands_for_a_word_shows_as_that_word(tmp_path, scenario, sets, key, word):
    done = run(tmp_path / "run", scenario, sets, status=None)
    assert done.result["measured"][key]["declared"] == 0
    assert f"declared {word}" in done.done.stdout
    page = Page(done.folder / "report.html", tmp_path / "profile")
    assert word in page.text and not page.console
    for text in (done.done.stdout, done.result["verdict"], page.text):
        assert not re.search(r"(?<![\d.,])0\s?/s|(declared|Expected) ?0\sb/s", text)
