"""Where a step's figures go: `log.jsonl`, the job's log, TensorBoard, and Weights & Biases."""

import json
import math
import sys
from pathlib import Path

from tokenonce.config.base import Json
from tokenonce.config.training import Execution
from tokenonce.job.job import Job
from tokenonce.stages.train.item import Item
from tokenonce.stages.train.tracker import Tracker
from tokenonce.store.files import remove, sync


class Log:
    """Only rank 0 has one. It goes on from the step `done`, and forgets what was logged of later steps."""

    def __init__(self, path: Path, title: str, done: int, steps: int, tensorboard: Path | None) -> None:
        self.path, self.title, self.steps = path, title, steps
        _cut_after(path, done)
        self.board = None
        self.tracker: Tracker | None = None  # it reads the file
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            if not done:
                remove(tensorboard)
            self.board = SummaryWriter(str(tensorboard), purge_step=done + 1)

    def write(self, line: Json, is_news: bool = True) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        if is_news:
            print(f"{self.title}: step {line['step']:,}/{self.steps:,}, {_summary(line)}", file=sys.stderr, flush=True)
        self.draw(line)

    def draw(self, line: Json) -> None:
        if self.board:
            for name, value in line.items():
                if name != "step" and value is not None:
                    self.board.add_scalar(name, value, line["step"])

    def flush(self) -> None:
        """Before a checkpoint, so that no crash leaves the log behind it."""
        sync(self.path)
        if self.board:
            self.board.flush()

    def close(self) -> None:
        if self.board:
            self.board.close()
        if self.tracker:
            self.tracker.close()


def open_log(job: Job, item: Item, folder: Path, done: int, steps: int, is_copied: bool = False) -> Log:
    """Steps that are shared belong to no one run of a tracker. Each run sends them once it has copied their lines."""
    execution = Execution() if "until" in item else Execution.restore(item["execution"])
    board = Path(job.settings["results"], "tensorboard") if execution.tensorboard else None
    if board and is_copied:
        remove(board)
    log = Log(folder / "log.jsonl", job.subject, done, steps, board)
    for text in log.path.read_bytes().splitlines() if board and is_copied else ():
        log.draw(json.loads(text))
    if execution.wandb:
        log.tracker = Tracker(job, folder, done, steps)
    return log


def _summary(line: Json) -> str:
    parts = [
        f"loss {line['loss']:.4f}",
        f"reward margin {line['reward_margin']:.3f}, accuracy {line['reward_accuracy']:.0%}"
        if "reward_margin" in line
        else f"perplexity {math.exp(min(line['loss'], 30)):,.1f}",
        f"{line['tokens_per_second']:,.0f} tokens/s",
        *([f"MFU {line['mfu']:.1%}"] if "mfu" in line else []),
        *([f"validation loss {line['validation_loss']:.4f}"] if "validation_loss" in line else []),
    ]
    return ", ".join(parts)


def _cut_after(path: Path, step: int) -> None:
    path.touch()
    with path.open("r+b") as file:
        kept = 0
        for line in file:
            try:
                if not line.endswith(b"\n") or json.loads(line)["step"] > step:
                    break
            except ValueError:  # a crash can leave anything after the last flush
                break
            kept += len(line)
        file.truncate(kept)
