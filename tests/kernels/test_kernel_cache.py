"""The cache of compiled code, on a package with one small kernel."""

import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from truefit.kernels.cache import Entry

KERNELS = """
from toy.constants import FACTOR
from truefit.kernels.compiled import kernel

@kernel
def scaled(values):
    return FACTOR * values[0] + values[1]
"""
RUN = """
import sys
import numpy as np
{before}
from toy.kernels import scaled
{after}
print(*[scaled(np.array([1, 2], dtype)) for dtype in sys.argv[1:]], end=" ")
print("compiled" if scaled.stats.cache_misses else "loaded", flush=True)
"""
PAUSE_AT_EACH_RENAME = """
sys.addaudithook(lambda event, _: event == "os.rename" and input("renaming\\n"))
"""


class Toy:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "toy/__pycache__"
        (folder / "toy").mkdir()
        (folder / "toy/kernels.py").write_text(KERNELS)
        self.set_factor(10)

    def set_factor(self, factor):
        (self.folder / "toy/constants.py").write_text(f"FACTOR = {factor}")

    def start(self, *dtypes, before="", after="", **variables):
        homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(self.folder / "home"))
        return subprocess.Popen(
            [sys.executable, "-B", "-c", RUN.format(before=before, after=after), *dtypes],
            cwd=self.folder,
            env=os.environ | homes | {"NUMBA_CACHE_DIR": ""} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, *dtypes, **options):
        return self.start(*dtypes, **options).communicate()[0].strip()


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_two_processes_that_save_different_variants_at_once(toy):
    """Both have looked at the cache before either writes, and the first to start ends last."""
    first, second = runs = [toy.start(dtype, after=PAUSE_AT_EACH_RENAME) for dtype in ("f8", "f4")]
    assert [run.stdout.readline() for run in runs] == ["renaming\n"] * 2
    print(file=first.stdin, flush=True)
    first.stdout.readline()
    for run in second, first:
        run.communicate("\n" * 9)
        assert run.returncode == 0
    assert toy.run("f8", "f4") == "12.0 12.0 loaded"


def test_damage_and_a_changed_constant_are_compiled_again(toy):
    assert toy.run("f8") == "12.0 compiled"
    (file,) = toy.cache.iterdir()
    file.write_bytes(b"")
    assert toy.run("f8") == "12.0 compiled"
    assert toy.run("f8") == "12.0 loaded"
    toy.set_factor(20)
    assert toy.run("f8") == "22.0 compiled"
    assert list(toy.cache.iterdir()) == [file]


def test_a_disk_that_takes_no_more_and_a_cache_that_is_read_only(toy):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert toy.run("f8", after=full) == "12.0 compiled"
    assert not list(toy.cache.iterdir())
    assert toy.run("f8") == "12.0 compiled"
    # Permissions would not stop root.
    read_only = """
import os
def refuse(event, arguments):
    if event == "open" and "toy" in str(arguments[0]) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        raise PermissionError
sys.addaudithook(refuse)
"""
    assert toy.run("f8", before=read_only) == "12.0 loaded"
    assert toy.run("f4", before=read_only) == "12.0 compiled"
    assert toy.run("f8", "f4", before=read_only) == "12.0 12.0 loaded"


def test_numbas_own_cache_serves_if_a_private_name_is_missing(toy):
    hidden = """
from numba.core.compiler import CompileResult
rebuild = vars(CompileResult)["_rebuild"]
del CompileResult._rebuild
import truefit.kernels.internals
CompileResult._rebuild = rebuild
"""
    assert toy.run("f8", before=hidden) == "12.0 compiled"
    assert list(toy.cache.glob("*.nbi"))
    assert toy.run("f8", before=hidden) == "12.0 loaded"
    toy.set_factor(20)
    assert toy.run("f8", before=hidden) == "22.0 compiled"


def test_every_process_gives_truefits_kernels_the_same_fingerprints():
    script = """
import importlib, pkgutil, truefit.kernels as kernels
from truefit.kernels.cache import fingerprint
names = [found.name for found in pkgutil.iter_modules(kernels.__path__, "truefit.kernels.")]
for name in names[::{}]:
    importlib.import_module(name)
print([fingerprint(name) for name in names])
"""
    runs = [subprocess.check_output([sys.executable, "-c", script.format(way)]) for way in (1, -1)]
    assert runs[0] == runs[1]


def test_every_truncation_and_flipped_bit_is_noticed(tmp_path):
    entry, code = Entry([tmp_path], "sums", "float64", "source"), np.random.default_rng(0).bytes(20)
    entry.write(code)
    assert entry.read() == code
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    number, size = int.from_bytes(whole), len(whole)
    flipped = [(number ^ 1 << bit).to_bytes(size) for bit in range(8 * size)]
    for damaged in [whole[:length] for length in range(size)] + flipped:
        file.write_bytes(damaged)
        assert entry.read() is None


def test_a_file_under_another_variants_name_is_ignored(tmp_path):
    entries = [Entry([tmp_path], "sums", variant, "source") for variant in ("float64", "float32")]
    for entry in entries:
        entry.write(entry.variant.encode())
    one, other = tmp_path.iterdir()
    one.replace(other)
    assert [entry.read() for entry in entries] == [None, None]


def test_a_full_disk_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    entry = Entry([tmp_path], "sums", "float64", "source")
    entry.write(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    entry.write(b"new")
    assert entry.read() == b"old"
    assert len(list(tmp_path.iterdir())) == 1
