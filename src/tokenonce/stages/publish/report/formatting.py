"""Numbers and settings as people read them."""

import json
from typing import Any


def short_count(number: float) -> str:
    """1.2M, with the prefixes of the config."""
    for prefix in ("", "k", "M", "B"):
        if abs(number) < 999.5:
            return f"{number:.3g}{prefix}"
        number /= 1000
    return f"{number:.3g}T"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def hours(seconds: float) -> str:
    """In hours from one hour on, since a laptop's work would otherwise be all zeros."""
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.1f} s" if seconds else "0"


def score(metric: str, value: float) -> str:
    if metric.startswith(("accuracy", "reward_accuracy")):
        return f"{value:.1%}"
    if metric == "perplexity":
        return f"{value:,.2f}" if value < 10**6 else f"{value:.2e}"
    return f"{value:.4f}"


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(setting_text, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
