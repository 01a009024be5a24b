"""`inspect --score`: a score's histogram for each source, and documents from both sides of a threshold."""

import math
from dataclasses import dataclass

from tokenonce.cli.inspecting.documents import Inspected, place_text
from tokenonce.cli.lengths import BAR_WIDTH
from tokenonce.config.base import Json
from tokenonce.config.errors import UserError, readable_size, suggest
from tokenonce.data.score_spread import Threshold, default_text, side_text

EXAMPLES = 3  # on each side, by default


@dataclass(frozen=True)
class Look:
    threshold: float | None = None  # in place of the dataset's
    count: int = 0
    seed: int = 0
    near: float | None = None


def score_in_sources(inspected: Inspected, sources: list[Json], name: str, look: Look) -> Json:
    known = [score for source in sources for score in source.get("scores", ())]
    if name not in known:
        cure = suggest(name, known) if known else "add it to a source's `scores`, and run `snakemake prepare`."
        raise UserError(f"there is no score '{name}' here; {cure}")
    having = (source for source in sources if name in source.get("scores", ()))
    return {"scores": [describe_score(inspected, source, name, look) for source in having], "seed": look.seed}


def describe_score(inspected: Inspected, source: Json, name: str, look: Look) -> Json:
    threshold: Threshold | None = source["where"].get(name)
    origin = "where" if threshold else None
    if look.threshold is not None:
        threshold, origin = {"min": look.threshold, "max": None, "top": None}, "given"
    seed, near = f"{look.seed} {source['name']} {name}", math.inf if look.near is None else look.near
    spread = inspected.scored(source["name"], name).spread(threshold, look.count, seed, near)

    def example(shard: int, row: int, score: float) -> Json:
        place = inspected.place_of_row(shard, row)
        return {"score": score, **place, "fate": inspected.fate(shard, row), "text": inspected.text(shard, row)}

    origin = origin or default_text(spread)
    sides = [{**side, "examples": [example(**one) for one in side["examples"]]} for side in spread["sides"]]
    return {"source": source["name"], "score": name, **spread, "threshold_from": origin, "sides": sides}


def scores_text(found: Json, /) -> str:
    return "\n\n".join(map(score_text, found["scores"]))


def score_text(score: Json) -> str:
    counts = f"{score['documents']:,} documents have it, and {score['unscored']:,} have none"
    lines = [f"Score {score['score']} of {score['source']}: {counts}"]
    if threshold := score["threshold"]:
        lines.append("  " + ", ".join(f"{name} {value:.6g}" for name, value in score["figures"].items()))
        lines += _histogram(score["histogram"], threshold, score["threshold_from"].replace("given", "threshold"))
    for side in score["sides"]:
        amounts = f"{side['documents']:,} document{'s' * (side['documents'] != 1)} "
        amounts += f"({side['documents'] / score['documents']:.1%}), {readable_size(side['bytes'])}"
        amounts += f", {side['tokens']:,} tokens"
        lines.append(f"  {'#' if side['side'] == 'within' else '-'} {side_text(side['side'], threshold)}: {amounts}")
        for one in side["examples"]:
            lines += [f"    {one['score']:.6g}: {place_text(one)} ({one['fate']})", f"      {one['text']!r}"]
    return "\n".join(lines)


def _histogram(bins: list[Json], threshold: Threshold, mark: str) -> list[str]:
    most, lines = max(row["documents"] for row in bins), []
    for row in bins:
        length, within = (-(-BAR_WIDTH * row[name] // most) for name in ("documents", "within"))
        lines.append(f"  {row['from']:>9.6g} to {row['to']:<9.6g} {row['documents']:>11,} {'#' * within:-<{length}}")
    for end in (end for end in (threshold["min"], threshold["max"]) if end is not None):
        lines[sum(row["from"] <= end for row in bins[1:])] += f"  <- {mark}: {end:.6g}"
    return [line.rstrip() for line in lines]
