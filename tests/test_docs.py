import re

import pytest
from helpers import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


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


def test_every_setting_is_documented():
    sources = [
        *ROOT.glob("*.py"),
        *ROOT.glob("*torch_ocl*/**/*.py"),
        *ROOT.glob("backend/**/*.cpp"),
    ]
    used = {name for path in sources for name in re.findall(r"TORCH_OCL_[A-Z_]+", path.read_text())}
    assert used == set(
        re.findall(r"^\| `(TORCH_OCL_\w+)`", (ROOT / "docs/usage.md").read_text(), re.M)
    )
