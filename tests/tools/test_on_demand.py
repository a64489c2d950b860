"""Building into the cache, with a stand-in for the compiler's minutes."""

from concurrent.futures import ThreadPoolExecutor

from helpers import python

BUILD = """
import time
from _torch_ocl_build import library, on_demand

def build(target, work):
    print("built")
    time.sleep(2)
    (target / library.BINDINGS).touch()
    (target / library.STAMP).write_text(library.identity())

on_demand.build = build
assert library.matches(on_demand.build_in_cache())
"""


def test_of_two_processes_one_builds(tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = pool.map(lambda _: python("-c", BUILD, TORCH_OCL_CACHE_DIR=tmp_path), range(2))
        assert sorted(run.stdout for run in runs) == ["", "built\n"]


def test_a_cache_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = python("-c", BUILD, status=1, TORCH_OCL_CACHE_DIR=tmp_path / "file")
    assert "Set TORCH_OCL_CACHE_DIR to a folder" in done.stderr
