"""What may name a variable, for files that are too long to pass through the model."""

import re

NOT_A_NAME = "a variable's name has letters, digits and _, and does not start with a digit"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,252}")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None
