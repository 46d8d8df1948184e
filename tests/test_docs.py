"""Code samples and relative links in README.md and docs/."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGE_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def extract_python_samples(page):
    """Return the Python code blocks of `page`, except those marked `<!-- not run -->`."""
    return re.findall(
        r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )


def get_relative_path(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [page for page in PAGE_PATHS if extract_python_samples(page)], ids=get_relative_path
)
def test_python_samples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for number, sample in enumerate(extract_python_samples(page), 1):
        exec(compile(sample, f"{get_relative_path(page)}, sample {number}", "exec"), namespace)


def test_relative_link_targets_exist():
    links = [
        (page, link)
        for page in PAGE_PATHS
        for link in re.findall(r"\]\(([^):#]+)[#)]", page.read_text(encoding="utf-8"))
    ]
    assert [
        (get_relative_path(page), link) for page, link in links if not (page.parent / link).exists()
    ] == []
