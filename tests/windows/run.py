"""Runs this folder's tests in Windows Python. Under Wine, a normal exit can hang after torch."""

import sys
from pathlib import Path

import pytest
import win32api

here = Path(__file__).parent
files = map(str, here.glob("test_*.py"))
status = pytest.main(
    [*files, f"--confcutdir={here}", "-pno:cacheprovider", "-pno:faulthandler", *sys.argv[1:]]
)
sys.stdout.flush()
win32api.TerminateProcess(win32api.GetCurrentProcess(), int(status))
