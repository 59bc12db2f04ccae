"""The cache of compiles gives back a whole entry or none."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

from harness.emulator.startup.vram_stand_ins import compile_store
from harness.emulator.startup.vram_stand_ins.compile_store import Compile, CompileEntry

COMPILE = Compile({"code": 7}, {"a/model": random.Random(0).randbytes(300), "index": b"x" * 300})


def test_an_entry_is_found_only_by_its_own_key(tmp_path):
    CompileEntry(tmp_path, "model", 1).write(COMPILE)
    assert CompileEntry(tmp_path, "model", 1).read() == COMPILE
    assert CompileEntry(tmp_path, "model", 2).read() is None


def test_no_cut_or_flipped_byte_gives_another_compile(tmp_path):
    (entry := CompileEntry(tmp_path)).write(COMPILE)
    [file] = tmp_path.iterdir()
    whole = file.read_bytes()
    for at in range(len(whole)):
        file.write_bytes(whole[:at])
        assert entry.read() is None
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        assert entry.read() in (None, COMPILE)
    entry.write(COMPILE)
    assert entry.read() == COMPILE


def test_writers_at_once_leave_one_whole_entry(tmp_path):
    def write_and_read(number):
        CompileEntry(tmp_path).write(Compile(number, {"file": bytes([number]) * 100_000}))
        return CompileEntry(tmp_path).read()

    with ThreadPoolExecutor(8) as threads:
        for found in threads.map(write_and_read, range(64)):
            assert found.files == {"file": bytes([found.record]) * 100_000}
    assert len(os.listdir(tmp_path)) == 1


def test_the_entry_unused_for_longest_goes_first(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_store, "LIMIT", 2)
    used, unused, new = (CompileEntry(tmp_path, name) for name in "abc")
    used.write(COMPILE), unused.write(COMPILE)
    for file in tmp_path.iterdir():
        os.utime(file, (0, 0))
    used.read(), new.write(COMPILE)
    assert [entry.read() for entry in (used, unused, new)] == [COMPILE, None, COMPILE]


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    entry = CompileEntry(tmp_path / "file")
    with entry.lock():
        entry.write(COMPILE)
    assert entry.read() is None
