import winreg

import pytest
import win32security as security


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "José 的 files"
    path.mkdir()
    return path


@pytest.fixture
def open_to_everyone():
    def grant(path):
        kind = security.DACL_SECURITY_INFORMATION
        rights = security.ConvertStringSecurityDescriptorToSecurityDescriptor("D:(A;;FA;;;WD)", 1)
        security.SetFileSecurity(str(path), kind, rights)

    return grant


@pytest.fixture
def register():
    """Lists a driver under Khronos's key, for one test."""
    with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, r"SOFTWARE\Khronos\OpenCL\Vendors") as key:
        added = []

        def add(library, is_off=0):
            winreg.SetValueEx(key, library, 0, winreg.REG_DWORD, is_off)
            added.append(library)

        yield add
        for library in added:
            winreg.DeleteValue(key, library)
