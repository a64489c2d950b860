"""Puts an sdist and a wheel into dist/, and checks both."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

from _torch_ocl_build import library

ROOT = Path(__file__).resolve().parents[2]
WORK, DIST = ROOT / "build/wheels", ROOT / "dist"
# The user's torch has loaded these before it loads us.
_OF_TORCH = ("libc10.so", "libtorch_cpu.so", "libtorch_python.so")


def _module(*arguments: str | Path, **variables: str) -> None:
    subprocess.run(
        [sys.executable, "-m", *arguments], check=True, cwd=ROOT, env=os.environ | variables
    )


def _python(version: str) -> Path:
    prefix = WORK / f"python-{version}"
    program = prefix / ("python.exe" if sys.platform == "win32" else "bin/python")
    if not program.exists():
        if not (micromamba := shutil.which("micromamba")):
            sys.exit(f"The headers of Python {version} need micromamba on the PATH.")
        create = [micromamba, "create", "--quiet", "--yes", "--prefix", str(prefix)]
        subprocess.run([*create, "--channel", "conda-forge", f"python={version}"], check=True)
    return program


def _torch(release: str) -> Path:
    """The build never imports it, and so needs none of its dependencies."""
    folder = WORK / f"torch-{release}" / "packages"
    if not folder.exists():
        options = "--quiet", "--no-deps", "--no-compile"
        _module("pip", "install", *options, "--target", folder, f"torch=={release}")
    return folder


def _supported_pythons(packages: Path) -> list[str]:
    [torch] = distributions(name="torch", path=[str(packages)])
    return re.findall(r"Python :: (3\.\d\d)", " ".join(torch.metadata.get_all("Classifier", [])))


def _sources_only(stage: Path) -> Path:
    """The unpacked wheel of an isolated build, which sees no torch."""
    _module("build", "--quiet", "--outdir", stage)
    _module("wheel", "unpack", "--dest", stage / "unpacked", *stage.glob("*.whl"))
    [folder] = (stage / "unpacked").iterdir()
    return folder


def _pack(folder: Path, destination: Path) -> Path:
    [description] = folder.glob("*.dist-info/WHEEL")
    platform = sysconfig.get_platform().replace("-", "_")
    text = description.read_text("utf-8").replace("Purelib: true", "Purelib: false")
    description.write_text(text.replace("py3-none-any", f"py3-none-{platform}"), "utf-8")
    destination.mkdir()
    _module("wheel", "pack", "--dest-dir", destination, folder)
    [wheel] = destination.iterdir()
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.wheels", description=__doc__)
    parser.add_argument("--torch", nargs="+", required=True, metavar="RELEASE")
    parser.add_argument(
        "--python", nargs="+", metavar="VERSION", help="by default, all that each release supports"
    )
    args, stage = parser.parse_args(), WORK / "stage"
    for old in (stage, DIST):
        shutil.rmtree(old, ignore_errors=True)
    package = _sources_only(stage)
    for release in args.torch:
        target, torch = package / library.IN_WHEEL.relative_to(ROOT) / release, _torch(release)
        pythons = map(_python, args.python or _supported_pythons(torch))
        work = torch.with_name("work")
        _module("tools.wheels.release", target, work, *pythons, PYTHONPATH=str(torch))
    wheel = _pack(package, stage / "packed")
    DIST.mkdir()
    if sys.platform == "win32":
        shutil.copy(wheel, DIST)
    else:
        excluded = (f"--exclude={name}" for name in _OF_TORCH)
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # for patchelf
        _module("auditwheel", "repair", "--strip", *excluded, "--wheel-dir", DIST, wheel, PATH=path)
    shutil.copy(next(stage.glob("*.tar.gz")), DIST)
    _module("twine", "check", "--strict", *sorted(DIST.iterdir()))


if __name__ == "__main__":
    main()
