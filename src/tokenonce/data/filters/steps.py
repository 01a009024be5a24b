"""From a step's name and settings to the function that judges batches of texts."""

from collections.abc import Callable
from functools import partial

from tokenonce.config.base import Json
from tokenonce.config.cleaning import C4, FineWeb, GopherQuality, GopherRepetition, Mask
from tokenonce.data.filters import lines, quality, repetition
from tokenonce.data.filters.tokens import LONGEST
from tokenonce.data.filters.verdict import Drop, Judge, Verdict
from tokenonce.data.repairs import characters, mask, mojibake
from tokenonce.data.words import fitting_together


def make_judge(name: str, settings: Json) -> Judge:
    match name:
        case "mojibake":
            return _one_by_one(mojibake.repair_mojibake)
        case "whitespace":
            return _one_by_one(characters.repair_whitespace)
        case "language":
            from tokenonce.data.filters.language import judge_language

            return _one_by_one(partial(judge_language, **settings))
        case "gopher_quality":
            return _in_batches(partial(quality.judge_quality, rules=GopherQuality.restore(settings)))
        case "gopher_repetition":
            return _in_batches(partial(repetition.judge_repetition, rules=GopherRepetition.restore(settings)))
        case "c4":
            return _one_by_one(partial(lines.judge_c4, rules=C4.restore(settings)))
        case "fineweb":
            return _one_by_one(partial(lines.judge_fineweb, rules=FineWeb.restore(settings)))
        case "mask":
            return _one_by_one(partial(mask.mask_addresses, rules=Mask.restore(settings)))
    raise ValueError(f"no step is called {name}")


def _one_by_one(judge: Callable[[str], Verdict]) -> Judge:
    return lambda texts: list(map(judge, texts))


def _in_batches(judge: Judge) -> Judge:
    def judge_all(texts: list[str]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for batch in fitting_together(map(len, texts)):
            too_long = len(texts[batch.start]) > LONGEST
            verdicts += [Drop(f"over {LONGEST:,} characters")] if too_long else judge(texts[batch])
        return verdicts

    return judge_all
