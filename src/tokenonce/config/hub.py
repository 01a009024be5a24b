"""Names on the Hugging Face Hub."""

import re


def is_repository(name: str) -> bool:
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII))
