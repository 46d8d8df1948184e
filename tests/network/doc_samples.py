"""Code blocks from `docs/`, for tests that run them verbatim."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def read_page(file_name):
    return (ROOT / "docs" / file_name).read_text(encoding="utf-8")


def extract_code_blocks(file_name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(file_name), re.M | re.S)
