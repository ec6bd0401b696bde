"""The repository's own files."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """The examples of a page, or with `PAGE#Heading` those of one of its main sections."""
    path, _, heading = page.partition("#")
    text = (ROOT / path).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
