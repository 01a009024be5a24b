"""The docs against the code: links lead somewhere, and quoted messages exist."""

import ast
import re

import pytest
from project import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_troubleshooting_quotes_real_messages():
    nodes = (node for path in (CHECKOUT / "src").rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    said = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    cells = re.findall(r"^\| (.*?) \|", (CHECKOUT / "docs/troubleshooting.md").read_text(), re.M)
    quoted = {part.strip() for cell in cells for text in re.findall("`(.*?)`", cell) for part in text.split("…")}
    assert {text for text in quoted if text not in said} == {"UnicodeDecodeError"}  # which is Snakemake's
