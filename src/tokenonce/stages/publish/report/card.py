"""A run's model card, in the Hugging Face Hub's form."""

import re
from collections.abc import Iterable
from typing import Any

from tokenonce.config.base import Json
from tokenonce.config.objective import OBJECTIVES, Targets
from tokenonce.stages.publish.report.formatting import percent, score, setting_text
from tokenonce.stages.publish.report.scores import metrics_of, precisions, protocol
from tokenonce.stages.publish.views import RunFacts

_USE = {
    Targets.NEXT_TOKEN: ("text-generation", "AutoModelForCausalLM"),
    Targets.MASKED_TOKENS: ("fill-mask", "AutoModelForMaskedLM"),
}


def model_card(run: RunFacts) -> str:
    targets = OBJECTIVES[run["objective"]].targets
    kind = "preference-tuned" if OBJECTIVES[run["objective"]].compares else run["objective"]
    pipeline, auto_class = _USE[targets]
    library = [] if run["factory"] else ["library_name: transformers", f"pipeline_tag: {pipeline}"]
    size = f" of {run['parameters']:,} parameters" if run["parameters"] else ""
    history = "This run did not train it."
    if run["trained"] and run["dataset"]:
        history = f"It was trained for {run['steps']:,} steps, on {run['tokens']:,} tokens of {_code(run['dataset'])}."
    if earlier := run.get("earlier_tokens"):
        total = earlier + ((run["tokens"] or 0) if run["trained"] else 0)
        history += f" With the runs that it starts from, it has been trained on {total:,} tokens here."
    lines = ["---", *library, "tags: [tokenonce]", "---", "", f"# {_code(run['name'])}", ""]
    lines += [
        f"A {kind} language model{size} ({_code(run['model'])}). {history}",
        "",
        "## Use",
        "",
    ]
    if run["factory"]:
        lines.append("Build the module with the call in `factory.json`, then load `model.safetensors` into it.")
    else:
        lines += [
            "```python",
            f"from transformers import {auto_class}, AutoTokenizer",
            "",
            'folder = "."  # this folder',
            f"model = {auto_class}.from_pretrained(folder)",
            "tokenizer = AutoTokenizer.from_pretrained(folder)",
            "```",
        ]
    lines += _table("Scores", ("Task", "Metric", "Value", "Standard error"), _scores(run["metrics"]))
    by_name = {task: protocol(scores) for task, scores in run["metrics"].items() if "/" not in task}
    lines += _table(
        "Benchmarks",
        ("Task", "As lm-evaluation-harness defines it"),
        _as_code((task, how or None) for task, how in by_name.items()),
    )
    if targets is Targets.MASKED_TOKENS and set(run["metrics"]) - {"validation"}:
        lines += ["", "Tasks are scored by pseudo-likelihood, which cannot be compared with a causal model's loss."]
    lines += _table("Training data", ("Source", "Tokens", "Share of training"), _sources(run))
    lines += _table("Settings", ("Setting", "Value"), _as_code(run["settings"].items()))
    made = {fact: run[fact] for fact in ("key", "dataset_key", "device", "ranks", "precision")}
    made |= {"score_precision": precisions(run["metrics"]), **(run["versions"] or {})}
    lines += _table("Provenance", ("What", "Value"), _as_code(made.items()))
    lines += ["", "The model has had no test for safety or bias here, and may repeat text that it was trained on."]
    return "\n".join(lines) + "\n"


def _scores(metrics: Json) -> Iterable[tuple[str, ...]]:
    for task, scores in metrics.items():
        for metric in metrics_of(scores):
            error = scores.get(f"{metric}_stderr")
            name = metric if re.fullmatch(r"\w+", metric) else _code(metric)
            yield _code(task), name, score(metric, scores[metric]), "" if error is None else score(metric, error)


def _sources(run: RunFacts) -> Iterable[tuple[str, ...]]:
    for name, tokens in run["sources"].items():
        share = run["shares"][name] if run["shares"] else tokens / sum(run["sources"].values())
        yield _code(name), f"{tokens:,}", percent(share)


def _as_code(pairs: Iterable[tuple[str, Any]]) -> Iterable[tuple[str, ...]]:
    return ((_code(name), _code(setting_text(value))) for name, value in pairs if value is not None)


def _table(title: str, header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> list[str]:
    body = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return ["", f"## {title}", "", f"| {' | '.join(header)} |", "|---" * len(header) + "|", *body] if body else []


def _code(text: str) -> str:
    """A code span that the text cannot end, so that it is never taken for markup."""
    text = " ".join(text.split()) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"
