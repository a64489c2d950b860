import re

from helpers import python


def test_reports_a_checked_row_and_draws_it(tmp_path):
    chart = tmp_path / "chart.svg"
    output = python(
        "-m", "tools.bench", "gelu", "--rounds=1", "--no-peers", f"--chart={chart}"
    ).stdout
    assert re.search(r"\| gelu \| [\d.]+ \| [\d.]+ \| [\d.]+ \| [\d.]+ GB/s \| 32 \|", output)
    assert "gelu" in chart.read_text()
