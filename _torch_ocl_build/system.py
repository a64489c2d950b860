"""What the Python code asks of the operating system, beyond the portable standard library."""

import sys

if sys.platform == "win32":
    from . import windows as host
else:
    from . import posix as host

__all__ = ["host"]
