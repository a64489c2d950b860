"""The rules of docs/kernels.md that can be read off the kernels' text."""

import re

import pytest
from helpers import ROOT

KERNELS = ROOT / "kernels"
SOURCES = {
    path.relative_to(KERNELS).as_posix(): path.read_text()
    for path in sorted([*KERNELS.rglob("*.cl"), *KERNELS.glob("*.h")])
}
CAPITALS = r"\b[A-Z][A-Z0-9_]*\b"
OF_OPENCL = r"(CLK|FLT|DBL|M|POCL)_\w+|U?(CHAR|SHRT|INT|LONG)_M(IN|AX)|INFINITY|NAN"


def code_of(text):
    """Without comments, strings and pragmas, and with each macro on one line."""
    return re.sub(r'\\\n|//.*|/\*(?s:.*?)\*/|".*?"|#pragma.*', " ", text)


def macros_in(text):
    return set(re.findall(r"#define (\w+)", code_of(text)))


def constants_in(text):
    bodies = re.findall(r"\benum\b[\w ]*\{(.*?)\}", code_of(text), re.DOTALL)
    return {name for body in bodies for name in re.findall(r"(?:^|,)\s*(\w+)\s*(?=[=,]|$)", body)}


def capitals_in(text):
    """But for a macro's own parameters, and the parts of a name that it pastes together."""
    names = set()
    for line in code_of(text).splitlines():
        parameters = re.match(r"#define \w+\((.*?)\)", line)
        found = re.findall(CAPITALS, re.sub(r"\w+(##\w+)+", " ", line))
        names |= set(found) - set(parameters[1].split(", ") if parameters else ())
    return {name for name in names if not re.fullmatch(OF_OPENCL, name)}


def listed_in(text):
    lists = re.findall(r"^// The host defines:\n((?://   .*\n)+)", text, re.MULTILINE)
    names = re.findall(r"^//   (\S.*?)  +\S", "".join(lists), re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(names)))


def texts_of(file):
    """A file's text, and that of all it includes. Every program has common/types.cl."""
    files = list({file, "common/types.cl"})
    for name in files:
        files += set(re.findall(r'#include "(.*)"', SOURCES[name])) - set(files)
    return [SOURCES[name] for name in files]


def union(find, texts):
    return set().union(*map(find, texts))


DEFINED = union(macros_in, SOURCES.values()) | union(constants_in, SOURCES.values())


def test_a_macro_that_no_kernel_defines_is_listed_as_the_hosts():
    missing = {
        file: sorted(names)
        for file, text in SOURCES.items()
        if (names := capitals_in(text) - DEFINED - union(listed_in, texts_of(file)))
    }
    assert missing == {}


def test_no_if_tests_an_enum():
    """The preprocessor would take it for zero, in silence."""
    mistaken = {}
    for file, text in SOURCES.items():
        tested = capitals_in("\n".join(re.findall(r"^#(?:if|elif).*", text, re.MULTILINE)))
        if names := tested & union(constants_in, texts_of(file)):
            mistaken[file] = sorted(names)
    assert mistaken == {}


@pytest.mark.parametrize(
    ("find", "names"),
    [
        (listed_in, {"ROWS", "SIDE"}),
        (macros_in, {"AREA"}),
        (constants_in, {"HALF", "WHOLE"}),
        (capitals_in, {"AREA", "ROWS", "SIDE", "DEPTH", "HALF", "WHOLE"}),
    ],
)
def test_the_sources_are_read_rightly(find, names):
    source = """// A FILE.
// The host defines:
//   ROWS, SIDE   not DEPTH
#define AREA(N) \\
  (N * ROWS * SIDE * DEPTH * PART##N * INT_MAX)
enum { HALF = min(AREA(1), SIDE) / 2, WHOLE };
"""
    assert find(source) == names
