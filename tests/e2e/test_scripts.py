"""scripts/setup and scripts/launch-stage. Stand-ins for the package managers spare the host."""
import os
import subprocess

from harness import ROOT, TIMEOUT


def script(name, *args, **env):
    return subprocess.run([ROOT / "scripts" / name, *args], capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=TIMEOUT, env={**os.environ, **env})


def program(folder, name, body):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)


def setup_lint(folder, packages, apt_status=0):
    """Runs `setup lint` where dpkg lists `packages`; returns the result and apt-get's calls."""
    program(folder, "dpkg-query", f"echo '{packages}'")
    program(folder, "apt-get", f"echo \"$*\" >>'{folder}/calls'; exit {apt_status}")
    program(folder, "sudo", 'shift 2; exec "$@"')
    (folder / "calls").touch()
    done = script("setup", "lint", PATH=f"{folder}:{os.environ['PATH']}")
    return done, (folder / "calls").read_text().splitlines()


MOST = "installed clang-format\ninstalled other clang-tidy (= 1), x\ninstalled libcmocka-dev\n"


def test_setup_installs_only_what_is_missing(tmp_path):
    done, calls = setup_lint(tmp_path, MOST + "config-files flake8")
    assert done.returncode == 0
    assert "installing flake8 shellcheck\n" in done.stderr
    assert calls[-1].endswith("--no-remove flake8 shellcheck")


def test_setup_is_silent_with_nothing_to_do(tmp_path):
    done, calls = setup_lint(tmp_path, MOST + "installed flake8\ninstalled shellcheck")
    assert (done.returncode, done.stderr, calls) == (0, "", [])


def test_setup_says_what_to_run_when_it_cannot_install(tmp_path):
    done, _ = setup_lint(tmp_path, MOST + "installed flake8", apt_status=100)
    assert done.returncode == 3
    assert "apt-get install shellcheck" in done.stderr


def test_launch_stage_passes_its_options_on(tmp_path):
    program(tmp_path / "bin", "anytest-tx", "printf '[%s]' \"$@\"")
    done = script("launch-stage", "tx", "--name", "a b", BUILD=str(tmp_path))
    assert (done.returncode, done.stdout) == (0, "[--name][a b]")


def test_unknown_words_are_usage_errors():
    for name in ("setup", "launch-stage"):
        done = script(name, "everything")
        assert done.returncode == 2
        assert '"everything"' in done.stderr


def setup_with_dnf(folder, part, absent, dnf_status=0):
    """Runs `setup PART` where rpm lacks the names `absent`; returns the result and dnf's calls."""
    program(folder, "dpkg-query", "")
    program(folder, "rpm", f"echo \"$4\" >>'{folder}/asked'\n"
            f"case ' {absent} ' in *\" $4 \"*) exit 1; esac")
    program(folder, "dnf", f"echo \"$*\" >>'{folder}/calls'; echo No match; exit {dnf_status}")
    program(folder, "npm", "echo 'not what its makers published' >dygraphs.tgz")
    program(folder, "sudo", 'shift 2; exec "$@"')
    (folder / "calls").touch()
    done = script("setup", part, PATH=f"{folder}:{os.environ['PATH']}", DYGRAPHS=str(folder))
    return done, (folder / "calls").read_text().splitlines()


def test_setup_gives_dnf_the_missing_packages_by_its_own_names(tmp_path):
    (tmp_path / "dygraph.min.js").touch()
    done, calls = setup_with_dnf(tmp_path, "build", "dpdk-devel liburing-devel isa-l-devel")
    assert done.returncode == 0
    assert [call.split()[3:] for call in calls] == [["dpdk-devel", "isa-l-devel", "liburing-devel"]]
    spec = (ROOT / "scripts/packaging/anytest.spec").read_text().splitlines()
    needed = {line.split()[1] for line in spec if line.startswith("BuildRequires:")}
    asked = set((tmp_path / "asked").read_text().split())
    assert needed <= asked
    assert {name for name in asked if name.endswith("-devel")} <= needed


def test_the_analyzer_needs_no_dpdk_from_dnf(tmp_path):
    (tmp_path / "dygraph.min.js").touch()
    done, calls = setup_with_dnf(tmp_path, "analyzer", "dpdk-devel rdma-core-devel")
    assert (done.returncode, done.stderr, calls) == (0, "", [])


def test_setup_shows_why_dnf_failed(tmp_path):
    done, _ = setup_with_dnf(tmp_path, "build", "hdf5-devel", dnf_status=1)
    assert done.returncode == 3
    assert all(text in done.stderr for text in ("No match", "EPEL", "dnf install hdf5-devel"))


def test_setup_refuses_a_dygraphs_with_the_wrong_checksum(tmp_path):
    done, _ = setup_with_dnf(tmp_path, "analyzer", "")
    assert done.returncode == 3
    assert "did NOT match" in done.stderr and "set DYGRAPHS" in done.stderr
    assert not (tmp_path / "dygraph.min.js").exists()
