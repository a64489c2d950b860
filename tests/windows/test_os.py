"""backend/runtime/os_windows*.cpp, from a folder whose name has spaces and is not ASCII."""

import ctypes
import os
import shutil
import threading
import time
import winreg
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

import pytest
import torch

BUILT = Path(__file__).parents[2] / "build/windows"
PARSER = "??0Device@c10@@QEAA@AEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@@Z"


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    home = tmp_path_factory.mktemp("library") / "Zoë 的 site packages"
    home.mkdir()
    for name in ("calls.dll", "child.exe"):
        shutil.copy(BUILT / name, home)
    library = ctypes.CDLL(str(home / "calls.dll"))

    def call(name, *arguments, gives=c_char_p):
        function = library[name]
        function.restype = gives
        result = function(*(str(a).encode() if isinstance(a, str | Path) else a for a in arguments))
        return result.decode() if gives is c_char_p else result

    return call


@pytest.fixture
def child(call):
    def run(*arguments, name="child", patience=60):
        given = (c_char_p * len(arguments))(*map(str.encode, arguments))
        lines = call("run_child", name, given, len(arguments), patience).split("\n", 3)
        return dict(zip(("timed out", "ended itself", "problem", "answer"), lines, strict=True))

    return run


def test_a_kernel_runs(call):
    numbers = (c_int * 5)(*range(5))
    assert call("square_on_device", numbers, c_size_t(5), gives=c_int) == 0
    assert list(numbers) == [0, 1, 4, 9, 16]


def test_a_loader_by_its_path(call, folder):
    assert call("loader_problem", folder / "own.dll").startswith(f"{folder / 'own.dll'}: ")
    shutil.copy(BUILT / "calls.dll", folder / "own.dll")
    assert call("loader_problem", (folder / "own.dll").as_posix()) == ""


def test_no_loader_comes_from_the_working_folder(call, folder, monkeypatch):
    shutil.copy(BUILT / "calls.dll", folder / "planted.dll")
    monkeypatch.chdir(folder)
    assert call("loader_problem", "planted.dll").startswith("planted.dll: ")


def test_torch_reads_a_devices_name_through_us(call):
    assert torch.device("cuda").type == "cuda"
    assert call("redirect", ctypes.CDLL("c10.dll")[PARSER], gives=c_bool)
    assert torch.device("cuda").type == "meta"
    assert torch.ones(2).to("cuda").is_meta
    assert torch.ones(2, device="cpu").sum().item() == 2
    with pytest.raises(RuntimeError, match="Expected one of"):
        torch.device("nothing")


def test_reserved_addresses_fault_and_take_no_memory(call):
    size = c_size_t(1 << 40)
    assert 0 < call("available_memory", gives=c_size_t) < size.value
    for _ in range(300):  # more than the address space, were they not given back
        address = call("reserve", size, gives=c_void_p)
        assert address
        call("unmap", c_void_p(address), size, gives=None)
    with pytest.raises(OSError, match="access violation"):
        ctypes.string_at(call("reserve", size, gives=c_void_p) + 5000, 1)


def test_variables(call, folder, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(folder))
    assert call("folder_of_caches") == str(folder)
    assert call("variable", "TORCH_OCL_TRIED") == ""
    for value, overwrite, kept in ("é", False, "é"), ("b", False, "é"), ("的", True, "的"):
        call("set_variable", "TORCH_OCL_TRIED", value, overwrite, gives=None)
        assert call("variable", "TORCH_OCL_TRIED") == kept


def test_a_new_driver_changes_the_state(call, register):
    before = call("drivers_state")
    assert call("drivers_state") == before
    register("new.dll")
    assert call("drivers_state") != before


def test_a_file_is_replaced_and_marked_as_used(call, folder):
    path = folder / "new/ü.bin"
    for text in ("first", "line\r\n\x1asecond\n"):
        assert call("write_atomically", path, text, gives=c_bool)
        os.utime(path, (1e9, 1e9))
        assert call("read_if_trusted", path) == text
        assert path.stat().st_mtime > 1e9
    assert list(path.parent.iterdir()) == [path]


def test_readers_see_whole_files(call, folder):
    path, texts = folder / "shared", [letter * 200_000 for letter in "abcd"]

    def write_and_read(text):
        call("write_atomically", path, text, gives=c_bool)
        return call("read_if_trusted", path)

    with ThreadPoolExecutor(4) as pool:
        seen = set(pool.map(write_and_read, texts * 10))
    assert seen - {""} and seen <= {"", *texts}
    assert list(folder.iterdir()) == [path]


def test_a_file_that_is_open_is_waited_for_and_never_lost(call, folder):
    path = folder / "held"
    path.write_text("old")
    with path.open() as held:
        assert not call("write_atomically", path, "new", gives=c_bool)
        assert held.read() == "old" and list(folder.iterdir()) == [path]
        threading.Timer(0.01, held.close).start()
        assert call("write_atomically", path, "new", gives=c_bool)
    assert path.read_text() == "new"


def test_a_file_that_others_can_write_is_not_read(call, folder, open_to_everyone):
    open_to_everyone(folder)
    assert call("write_atomically", folder / "file", "code", gives=c_bool)
    assert call("read_if_trusted", folder / "file") == "code"
    open_to_everyone(folder / "file")
    assert call("read_if_trusted", folder / "file") == ""
    assert call("read_if_trusted", folder) == call("read_if_trusted", folder / "absent") == ""


def test_a_child_gets_its_arguments_as_they_are(child):
    arguments = ["two words", "", 'a "quote"', "C:\\folder\\", '\\\\"', "é的"]
    assert child("echo", *arguments) == {
        **{"timed out": "0", "ended itself": "1", "problem": ""},
        "answer": "".join(f"{argument}|" for argument in arguments),
    }


def test_a_child_counts_devices_and_finds_torch(child, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert int(child("count")["answer"]) >= 1
    assert child("torch")["answer"] == "found"


def test_an_answer_may_be_longer_than_the_pipe(child):
    assert child("long")["answer"] == "x" * 300_000


def test_a_child_that_fails(child):
    crashed, hung = child("crash", "so far"), child("hang", "so far", patience=5)
    assert list(crashed.values()) == ["0", "1", "", "so far|"]
    assert list(hung.values()) == ["1", "0", "", "so far|"]
    assert "Zoë 的 site packages\\absent.exe: " in child(name="absent")["problem"]


def test_a_compilers_fatal_error_is_a_crash_and_no_kill(child):
    assert child("fatal")["ended itself"] == "1"


def test_a_process_that_has_used_a_queue_exits(child):
    assert child("exit", patience=20)["timed out"] == "0"


def test_a_child_knows_when_its_parent_is_gone(child, call, folder):
    assert child("listen")["answer"] == "heard"
    call("abandon_child", folder / "note", gives=None)
    while not (folder / "note").exists():
        time.sleep(0.05)
    assert call("read_if_trusted", folder / "note") == "noticed"


def test_a_lock_is_held_by_one_at_a_time(call, folder):
    order, first = [], call("lock_file", folder / "lock", gives=c_void_p)
    second = threading.Thread(
        target=lambda: (call("lock_file", folder / "lock", gives=c_void_p), order.append("taken"))
    )
    second.start()
    second.join(0.5)
    order.append("released")
    call("unlock_file", c_void_p(first), gives=None)
    second.join()
    assert order == ["released", "taken"]


def test_a_graphics_adapters_maker(call):
    name = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}\0042"
    with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
        winreg.SetValueEx(key, "MatchingDeviceId", 0, winreg.REG_SZ, r"pci\ven_1002&dev_744c")
    try:
        assert call("last_gpus_maker", gives=c_int) == 0x1002
    finally:
        winreg.DeleteKey(winreg.HKEY_LOCAL_MACHINE, name)
