"""A copy of the built tree in which some programs are replaced by scripts that misbehave."""
import shutil
import subprocess

from harness import BIN, ROOT, TIMEOUT, TOOLS


class Tree:
    def __init__(self, folder, scripts=None):
        root = folder / "tree"
        self.bin = root / "build" / "bin"
        self.bin.mkdir(parents=True)
        (root / "scripts").mkdir()
        (root / "conf").symlink_to(ROOT / "conf")
        for program in BIN.glob("anytest-*"):
            (self.bin / program.name).symlink_to(program)
        # These look for the others beside their own file, so a link would not do.
        for program in [BIN / "anytest", TOOLS / "orchestrator_trials"]:
            shutil.copy(program, self.bin)
        for name, text in (scripts or {}).items():
            (root / name).unlink(missing_ok=True)
            (root / name).write_text(f"#!/bin/sh\n{text}\n")
            (root / name).chmod(0o755)

    def run(self, program, *words):
        return subprocess.run([self.bin / program, *words], capture_output=True, text=True,
                              timeout=TIMEOUT)
