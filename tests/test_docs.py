import re

import pytest
from helpers import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/custom.md"])
def test_the_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
