"""make install and uninstall, and the man page and bash completion that they bring."""
import json
import os
import re
import subprocess

import pytest

from harness import BIN, ROOT, TIMEOUT, anytest
from traced import APPLICATION, ON_STAND_IN

PREFIX = "opt/any test's"
COMPLETE = """source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2))
_anytest; printf '%s\\n' "${COMPREPLY[@]}" """


def make(target, destdir, prefix=f"/{PREFIX}"):
    """Takes the programs as they are: other tests are running them."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    return subprocess.run(["make", "-s", "-o", "stocked", target, f"DESTDIR={destdir}",
                           f"PREFIX={prefix}"], cwd=ROOT, env=env, umask=0o077,
                          capture_output=True, text=True, timeout=TIMEOUT)


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    destdir = tmp_path_factory.mktemp("destdir")
    done = make("install", destdir)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(path.is_relative_to(PREFIX) for path in files_in(destdir))
    return destdir / PREFIX


@pytest.fixture(scope="module")
def options():
    """Each command's options, as its help lists them."""
    commands = re.findall(r"^  (?!anytest )([a-z-]+) ", anytest("--help").stdout, re.M)
    assert {"run", "analyze", "help"} <= set(commands)
    return {command: re.findall(r"^  (?:-\w, )?(-[\w-]+)", anytest(command, "--help").stdout, re.M)
            for command in commands}


def complete(installed, *words, cwd=None):
    done = subprocess.run(["bash", "-uc", COMPLETE, "bash",
                           installed / "share/bash-completion/completions/anytest",
                           installed / "bin/anytest", *words],
                          capture_output=True, text=True, timeout=TIMEOUT, cwd=cwd)
    assert done.stderr == ""
    return set(done.stdout.splitlines()) - {""}


def test_the_installed_programs_run_from_their_own_files(installed, tmp_path):
    assert set(os.listdir(installed / "bin")) == set(os.listdir(BIN))
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in installed.rglob("*"))
    assert os.access(installed / "share/anytest/scripts/lab-guest/build", os.X_OK)
    (installed / "share/anytest/conf/testbeds/ours.cfg").write_text('base = "model";\n')
    subprocess.run([installed / "bin/anytest", "run", "np/cnp-line-rate", "--testbed", "ours", "-o",
                    "out"], cwd=tmp_path, check=True, capture_output=True, timeout=TIMEOUT)
    assert json.loads((tmp_path / "out/result.json").read_text())["valid"]


def test_only_installed_files_are_ever_removed(tmp_path):
    top = tmp_path / PREFIX
    assert make("install", tmp_path).returncode == 0
    theirs = [top / "bin/anytest-wrapper", top / "share/anytest/conf/testbeds/ours.cfg"]
    dropped = top / "share/anytest/conf/np/from-an-older-version.cfg"
    for path in (*theirs, dropped):
        path.touch()
    with open(top / "share/anytest/installed-files", "a") as listed:
        print(dropped.relative_to(top), file=listed)
    assert make("install", tmp_path).returncode == 0
    assert not dropped.exists()
    assert make("uninstall", tmp_path).returncode == 0
    assert files_in(top) == {path.relative_to(top) for path in theirs}
    assert "not installed" in make("uninstall", tmp_path).stderr


def test_a_relative_prefix_is_refused(tmp_path):
    done = make("install", tmp_path, prefix="local")
    assert done.returncode and 'PREFIX is "local"' in done.stderr


def test_the_man_page_has_every_command_and_option(installed, options):
    page = (installed / "share/man/man1/anytest.1").read_text().replace("\\-", "-")
    sections = dict(section.split("\n", 1) for section in page.split("\n.SS ")[1:])
    assert list(sections) == list(options)
    for command, flags in options.items():
        items = re.findall(r"^\.TP\n\\fB(?:-\w, )?(-[\w-]+)", sections[command], re.M)
        assert items == flags


def test_completion_has_every_command_and_option(installed, options):
    assert complete(installed, "") == {*options, "--help", "--version"}
    for command, flags in options.items():
        assert complete(installed, command, "-") >= {*flags, "--help"}


@pytest.mark.parametrize("words, expected", [
    ("run np/cnp-l", "np/cnp-line-rate"),
    ("run --testbed lab --dry-run np/cnp-l", "np/cnp-line-rate"),
    ("run --set seed = 2 np/cnp-l", "np/cnp-line-rate"),
    ("run min", "mine.cfg"),
    ("run x --testbed cases/v", "cases/voq-switch"),
    ("run x --testbed = cases/v", "cases/voq-switch"),
    ("run x --set model.np.cnp_i", "model.np.cnp_interval="),
    ("sweep x --vary flows.qps", "flows.qps="),
    ("run x -o mi", "mild"),
    ("suite unf", "unfairness"),
    ("diagnose --symptom ", "collapse unfairness latency pause slow"),
    ("fingerprint --role ", "np rp cp"),
    ("stage ", "list stop start restart"),
    ("stage stop ", "tx rx verbs logger"),
    ("compare a --json mi", "mild mine.cfg"),
    ("help k", "keys"),
    ("nonsense ", ""),
])
def test_completion_knows_values(installed, tmp_path, words, expected):
    (tmp_path / "mine.cfg").touch()
    (tmp_path / "mild").mkdir()
    assert complete(installed, *words.split(" "), cwd=tmp_path) == set(expected.split())


def test_the_rpm_spec_has_the_programs_version():
    spec = (ROOT / "scripts/packaging/anytest.spec").read_text()
    assert re.search(r"^Version: +(.*)", spec, re.M)[1] == anytest("--version").stdout.split()[1]


def test_the_installed_tracer_finds_its_library(installed, tmp_path):
    """The prefix has a space, which LD_PRELOAD cannot hold."""
    done = subprocess.run([installed / "bin/anytest", "trace", "-o", tmp_path, "--", APPLICATION],
                          env=ON_STAND_IN, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0 and "traced 100 work requests" in done.stderr
