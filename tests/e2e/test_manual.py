"""The manual is true: its commands print what it shows, its links lead somewhere, and its
generated pages are current.

In a `console` block, a line that starts with "$ " is a command, which exits 0 unless its comment
says otherwise. The lines after it must come in its output, in order; "..." stands for anything.
"""
import itertools
import os
import re
import subprocess

import pytest

from harness import BIN, BUILD, ROOT, TIMEOUT, anytest

README, GUIDE = ROOT / "README.md", ROOT / "docs/guide.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
FIGURE = r"(?<![\w.])(\d+(?:\.\d+)?)(?!\.?\w)"  # not the digits of a name or an address
TOLERANCE = 0.02
NEEDS_HOSTS = "# On real hosts\n"


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, kind):
    return [text for its_kind, text in BLOCK.findall(page.read_text()) if its_kind == kind]


def examples(page):
    """(command, exit status, the output shown)"""
    for block in blocks(page, "console"):
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            status = re.search(r"# exits (\d)$", line)
            yield line, int(status[1]) if status else 0, shown


def first_missing(shown, output):
    """The first piece of `shown` that `output` lacks, or None. Lines may be broken anywhere."""
    rest = " ".join(output.split())
    for piece in filter(str.strip, re.split(r"\.\.\.|\n", shown)):
        parts = re.split(FIGURE, " ".join(piece.split()))
        figures = [float(figure) for figure in parts[1::2]]
        for match in re.finditer(FIGURE.join(map(re.escape, parts[::2])), rest):
            if list(map(float, match.groups())) == pytest.approx(figures, rel=TOLERANCE):
                rest = rest[match.end():]
                break
        else:
            return piece
    return None


@pytest.mark.parametrize("shown, missing", [
    ("gpu006 takes\n  149 Gb/s ...\ndone", None),
    ("gpu006 takes 140 Gb/s", "gpu006 takes 140 Gb/s"),
    ("gpu6 takes", "gpu6 takes"),
    ("done\ngpu006", "gpu006"),
])
def test_only_last_digits_and_line_breaks_may_differ(shown, missing):
    assert first_missing(shown, "gpu006 takes 150.1 Gb/s at most.\ndone") == missing


@pytest.mark.parametrize("page", [README, GUIDE], ids=name_of)
def test_the_commands_do_what_the_page_shows(tmp_path, page):
    """They run in a stand-in for the checkout, and each keeps the last one's folder and PATH."""
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    state = tmp_path / "state"
    folder, path = tmp_path, "/usr/sbin:/usr/bin:/sbin:/bin"
    assert list(examples(page))
    for command, status, shown in examples(page):
        script = f'{command}\nstatus=$?; printf "%s\\n" "$PWD" "$PATH" >"$0"; exit $status'
        done = subprocess.run(["bash", "-c", script, state], cwd=folder, timeout=TIMEOUT, text=True,
                              env={**os.environ, "PATH": path, "LC_ALL": "C"}, capture_output=True)
        said = f"$ {command}\n{done.stdout}{done.stderr}"
        assert done.returncode == status, said
        assert first_missing(shown, done.stdout) is None, said
        folder, path = state.read_text().splitlines()


def test_no_command_that_needs_no_nic_escapes_that_test():
    for page in README, GUIDE:
        assert {kind for kind, _ in BLOCK.findall(page.read_text())} == {"console", "sh"}
    assert all(block.startswith(NEEDS_HOSTS) for block in blocks(GUIDE, "sh"))
    [targets] = blocks(README, "sh")
    assert re.findall(r"^\w+ \w+", targets, re.M) == ["make demo", "make test"]
    recipe = re.search(r"^DEMO_DIAGNOSIS = .*?^#", (ROOT / "Makefile").read_text(), re.M | re.S)[0]
    demo = re.findall(r"\$\(BUILD\)/bin/(anytest .*)", recipe)
    assert demo and all(any(line in command for command, _, _ in examples(README)) for line in demo)


def test_every_option_that_a_page_gives_exists():
    given = {(command, option)
             for page in PAGES for _, block in BLOCK.findall(page.read_text())
             for command, rest in re.findall(r"\banytest ([a-z]+) ([^#|&;\n]*)", block)
             for option in re.findall(r"(?<= )--?[a-z][a-z-]*", f" {rest}".partition(" -- ")[0])}
    assert ("triage", "--prometheus") in given
    for command, options in itertools.groupby(sorted(given), lambda pair: pair[0]):
        known = re.findall(r"--?[a-z][a-z-]*", anytest(command, "--help", status=0).stdout)
        assert {option for _, option in options} <= set(known), command


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]*)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    assert not [(name_of(page), str(path), anchor) for page in PAGES for path, anchor in links(page)
                if not path.exists() or anchor and anchor not in anchors(path)]


def test_the_readme_lists_every_page():
    assert set(PAGES) - {path for path, _ in links(README)} == {README}


def test_the_code_names_only_pages_that_exist():
    named = subprocess.run(["grep", "-rhoIE", r"docs/[a-z/-]+\.md", "analyzer", "common", "conf",
                            "logger", "primary", "rx-sink", "scripts", "tests", "tx-engine"],
                           cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert set(named) <= set(map(name_of, PAGES))


@pytest.mark.parametrize("name", ["commands", "configuration", "findings"])
def test_the_generated_page_is_current(name):
    fresh = subprocess.run([ROOT / "scripts/packaging/reference-page", BIN / "anytest", name],
                           capture_output=True, text=True, check=True, timeout=TIMEOUT).stdout
    assert (ROOT / f"docs/reference/{name}.md").read_text() == fresh, "run `make reference`"
