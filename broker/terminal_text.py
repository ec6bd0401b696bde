"""Turns a line that a program wrote for a terminal into the text that the terminal would show."""

import re

# Colours and cursor movements, titles and links, choices of character set, and shifts between them.
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|\x1b[()*+][ -~]|\x1b[78=>M]|[\x0e\x0f]"
)


def as_shown(line: str) -> str:
    """Of a progress bar, only the last state is left. Other control characters stay."""
    states = _ESCAPES.sub("", line).split("\r")
    text = next((state for state in reversed(states) if state.strip()), states[0])
    if "\b" not in text:
        return text
    cells: list[str] = []
    column = 0
    for character in text:
        if character == "\b":
            column = max(column - 1, 0)
        else:
            cells[column : column + 1] = character
            column += 1
    return "".join(cells)
