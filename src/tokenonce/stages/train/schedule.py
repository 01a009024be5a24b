"""The learning rate of each step."""

import math

from tokenonce.config.training import Training


def learning_rate(training: Training, step: int, steps: int) -> float:
    """Steps count from 1. The rate peaks as the warm-up ends, and reaches `final_rate` at the last step."""
    peak_step = max(1, _in_steps(training.warmup, steps))
    if step <= peak_step:
        return training.learning_rate * step / peak_step
    falls_after = max(peak_step, steps - _in_steps(training.decay, steps)) if training.schedule == "wsd" else peak_step
    if training.schedule == "constant" or step <= falls_after:
        return training.learning_rate
    progress = (step - falls_after) / (steps - falls_after)
    left = (1 + math.cos(math.pi * progress)) / 2 if training.schedule == "cosine" else 1 - progress
    return training.learning_rate * (training.final_rate + (1 - training.final_rate) * left)


def _in_steps(stretch: float, steps: int) -> int:
    return int(stretch) if stretch >= 1 else math.ceil(round(stretch * steps, 6))
