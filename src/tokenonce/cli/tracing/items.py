"""The phrases by which a task's item is sought. A corpus seldom holds an item whole, in the task's own layout."""

import re
from collections.abc import Iterator
from itertools import islice

from tokenonce.config.errors import UserError, suggest
from tokenonce.data.tasks.items import TaskItem, read_task_items
from tokenonce.plan.data.tasks import task_items
from tokenonce.plan.planner import Planner
from tokenonce.store.damage import check

PHRASE_WORDS, STRIDE_WORDS = 8, 4  # so any 11 words in a row hold a phrase
FEWEST_WORDS = 5  # of a line that is sought alone
MOST_PHRASES = 64
_LABEL = re.compile(r"^\s*\w+[:.)]\s")  # as in "Question: " and "B. "


def item_phrases(plan: Planner, task: str, number: int) -> tuple[list[str], list[str]]:
    """The phrases, and notes for the user."""
    if task not in plan.config.tasks:
        raise UserError(f"there is no task '{task}'; {suggest(task, plan.config.tasks)}")
    if not (record := task_items(plan, task)):
        raise UserError(f"the task '{task}' has not been read, or its files have changed. Run `snakemake prepare`.")
    if not 0 <= number < record["items"]:
        raise UserError(f"the task '{task}' has no item {number:,}: there are {record['items']:,}, counted from 0.")
    phrases = phrases_of(next(islice(read_task_items(check(plan.store, record["files"]["items"])), number, None)))
    if not phrases:
        raise UserError(f"item {number:,} of the task '{task}' has no text to seek.")
    if len(phrases) <= MOST_PHRASES:
        return phrases, []
    note = f"this item has {len(phrases):,} phrases. Only {MOST_PHRASES} are sought, which are spread evenly over it."
    return [phrases[n * len(phrases) // MOST_PHRASES] for n in range(MOST_PHRASES)], [note]


def phrases_of(item: TaskItem) -> list[str]:
    """A question is sought alone too, since a page may give its answer elsewhere or in other words."""
    whole = [item["context"] + continuation for continuation in item["continuations"]]
    lines = (_LABEL.sub("", line) for text in (item["context"], *whole) for line in text.splitlines())
    phrases = [phrase for line in lines for phrase in _runs_of_words(line)] or [text.strip() for text in whole]
    return list(dict.fromkeys(filter(None, phrases)))


def _runs_of_words(line: str) -> Iterator[str]:
    # Scripts that use no spaces have a word in about every second character.
    words = [word.span() for word in re.finditer(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|\S+", line)]
    if len(words) >= FEWEST_WORDS:
        last = max(len(words) - PHRASE_WORDS, 0)
        for first in (*range(0, last, STRIDE_WORDS), last):
            yield line[words[first][0] : words[min(first + PHRASE_WORDS, len(words)) - 1][1]]
