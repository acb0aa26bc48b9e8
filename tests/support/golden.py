"""Comparing output with golden files. `make golden` writes them instead."""

import contextlib
import difflib
import os

import pytest

UPDATING = os.environ.get("UPDATE_GOLDEN") == "1"


class Golden:
    """A folder of golden files, all of which belong to one test."""

    def __init__(self, folder, updating):
        self.folder, self.updating = folder, updating
        self.names, self.faults = set(), []

    def expected(self, name):
        path = self.folder / f"{name}.txt"
        return path.read_text(encoding="utf-8") if path.exists() else None

    def compare(self, name, actual):
        assert name not in self.names, f"two outputs are called {name}"
        self.names.add(name)
        path, expected = self.folder / f"{name}.txt", self.expected(name)
        if self.updating:
            self.folder.mkdir(parents=True, exist_ok=True)
            path.write_text(actual, encoding="utf-8", newline="\n")
        elif expected is None:
            self.faults.append(f"{path} is missing")
        elif actual != expected:
            lines = difflib.unified_diff(expected.split("\n"), actual.split("\n"), "golden", "now", n=1, lineterm="")
            self.faults.append("\n".join([f"{path} differs", *lines]))

    def find_orphans(self):
        for path in sorted(self.folder.glob("*.txt")):
            if path.stem in self.names:
                continue
            if self.updating:
                path.unlink()
            else:
                self.faults.append(f"{path} is compared with nothing")


@contextlib.contextmanager
def golden_files(folder, updating=UPDATING):
    """Fails at the end, so that every file that differs, is missing or is left over is reported."""
    golden = Golden(folder, updating)
    yield golden
    golden.find_orphans()
    if golden.faults:
        advice = "If that is meant, run 'make golden' and read the diff."
        pytest.fail("\n\n".join([*golden.faults, advice]), pytrace=False)


def unowned(root, folders):
    """What lies in `root` beside the folders that the tests compare."""
    return sorted(path.name for path in root.glob("[!.]*") if path.name not in folders)
