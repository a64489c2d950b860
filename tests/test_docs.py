import inspect
import re

import pytest
from helpers import ROOT

from tools import api_page

PAGES = sorted(
    p.relative_to(ROOT).as_posix() for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)
SOURCES = ("*.py", "*torch_ocl*/**/*.py", "backend/**/*.cpp", "backend/CMakeLists.txt")


def sources():
    return [path.read_text() for pattern in SOURCES for path in ROOT.glob(pattern)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in (ROOT / page).read_text()]
)
def test_the_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / file if file else ROOT / page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors, f"{file}#{anchor}"


# development.md also names the files that its reader is to write.
@pytest.mark.parametrize("page", [page for page in PAGES if page != "docs/development.md"])
def test_the_paths_exist(page):
    folders = "backend|examples|kernels|tests|tools|torch_ocl|_torch_ocl_build"
    paths = re.findall(rf"`((?:{folders})/[\w./*]*)`", (ROOT / page).read_text())
    assert not [path for path in paths if not any(ROOT.glob(path))]


def test_the_api_page_is_current():
    page = (ROOT / "docs/api.md").read_text()
    assert page == api_page.page() + "\n", "run: python -m tools.api_page > docs/api.md"


@pytest.mark.parametrize("module", api_page.MODULES.values(), ids=api_page.MODULES)
def test_every_public_name_has_a_docstring(module):
    named = api_page.members(module)
    assert named
    named += [
        method for each in filter(inspect.isclass, named) for method in api_page.members(each)
    ]
    # A dataclass with no docstring is given its signature as one.
    bare = [m for m in [module, *named] if not m.__doc__ or m.__doc__.startswith(f"{m.__name__}(")]
    assert not bare


def test_the_quoted_messages_are_in_the_source():
    # A long message is several literals, one to a line.
    texts = [re.sub(r"""["']\n *f?["']""", "", text) for text in sources()]
    errors = (ROOT / "docs/troubleshooting.md").read_text().partition("## With no message")[0]
    messages = re.findall(r"^\| `(.*?)` \|", errors, re.M)
    assert len(messages) == errors.count("\n| `") > 0
    patterns = {text: ".{1,160}".join(map(re.escape, text.split("…"))) for text in messages}
    assert not [
        message
        for message, pattern in patterns.items()
        if not any(re.search(pattern, text, re.DOTALL) for text in texts)
    ]


def test_every_setting_is_documented():
    used = {name for text in sources() for name in re.findall(r"TORCH_OCL_[A-Z_]+", text)}
    assert used == set(
        re.findall(r"^\| `(TORCH_OCL_\w+)`", (ROOT / "docs/usage.md").read_text(), re.M)
    )
