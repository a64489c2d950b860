"""Build the native library for the installed torch, unless a matching one exists."""

import argparse

import torch

from .. import library_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has none."""


def run(args: argparse.Namespace) -> int:
    """Importing the package has done the work."""
    print(f"torch-ocl is built for torch {torch.__version__}: {library_path()}")
    return 0
