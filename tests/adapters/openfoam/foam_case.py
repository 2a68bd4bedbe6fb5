"""An OpenFOAM case that a test edits as a user would: through its dictionaries."""

import shutil
import subprocess


class FoamCase:
    def __init__(self, source, folder, env):
        self.folder, self.env = folder, env
        shutil.copytree(source, folder)

    def add(self, file, text):
        """OpenFOAM merges a later entry into an earlier one of the same name."""
        path = self.folder / file
        if not path.exists():
            path.write_text(f"FoamFile {{ format ascii; class dictionary; object {path.name}; }}")
        path.write_text(f"{path.read_text()}\n{text}\n")

    def couple(self, text):
        self.add("system/coupling", text)

    def set_patch(self, field, patch, text):
        self.add(f"0/{field}", f"boundaryField {{ {patch} removed; }}")
        self.add(f"0/{field}", f"boundaryField {{ {patch} {{ {text} }} }}")

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
        return done.stdout

    def files(self):
        return {file: file.stat().st_mtime_ns for file in self.folder.rglob("*")}
