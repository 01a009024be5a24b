"""Runs side by side on each task."""

from tokenonce.config.base import Json

# In the order shown, and whether more is better.
METRICS = {"accuracy": True, "accuracy_norm": True, "loss": False, "perplexity": False, "bits_per_byte": False}
METRICS |= {"reward_accuracy": True, "preference_loss": False}
PER_TOKEN = ("loss", "perplexity")


def metrics_of(scores: Json) -> dict[str, bool | None]:
    """A task's metrics in the order shown, and whether more is better, if that is known."""
    return scores.get("higher_is_better") or {metric: METRICS[metric] for metric in METRICS if metric in scores}


def with_errors(scores: Json) -> list[str]:
    """The names of a task's metrics, each followed by that of its standard error if it has one."""
    return [name for metric in metrics_of(scores) for name in (metric, f"{metric}_stderr") if name in scores]


def protocol(scores: Json) -> str:
    """How a task of the harness was put to the model."""
    shots = f"{scores['shots']}-shot" if "shots" in scores else None
    version = f"version {scores['task_version']}" if "task_version" in scores else None
    parts = [
        scores.get("harness"),
        shots,
        scores.get("chat") and "with the chat template",
        scores.get("filter"),
        version,
    ]
    return ", ".join([*filter(None, parts), f"lm_eval {scores['lm_eval']}"]) if "harness" in scores else ""


def score_tables(runs: list[Json]) -> list[Json]:
    """A table for each task, and for each dataset's validation split."""
    rows: dict[tuple[str, str], list[Json]] = {}
    for run in sorted(runs, key=lambda run: run["baseline"]):
        for task, metrics in run["metrics"].items():
            subject = ("Validation", run["dataset"]) if task == "validation" else ("Task", task)
            rows.setdefault(subject, []).append({"run": run, "metrics": metrics})
    in_order = sorted(rows, key=lambda subject: subject[0] == "Task")
    tables = [{"kind": kind, "name": name, **_table(rows[kind, name])} for kind, name in in_order]
    return [
        table | {"members": [other for other in tables if other["name"].startswith(f"{table['name']}/")]}
        for table in tables
        if "/" not in table["name"]
    ]


def precisions(metrics: Json) -> str | None:
    """Those in which a run's scores were made."""
    return ", ".join(sorted(set(map(_precision, metrics.values())))) or None


def _precision(scores: Json) -> str:
    return scores.get("precision", "fp32")  # earlier releases had no other, and did not say so


def _table(rows: list[Json]) -> Json:
    columns = {metric: rises for row in rows for metric, rises in metrics_of(row["metrics"]).items()}
    protocol_used = protocol(rows[0]["metrics"])
    per_token = () if protocol_used else PER_TOKEN  # the harness counts by the item, the word or the byte
    alike = len({(row["run"]["tokenizer"], row["run"]["objective"]) for row in rows}) == 1
    best = {}
    for metric in columns:
        values = [row["metrics"][metric] for row in rows if metric in row["metrics"]]
        if len(set(values)) > 1 and columns[metric] is not None and (alike or metric not in per_token):
            best[metric] = max(values) if columns[metric] else min(values)
    return {
        "rows": rows,
        "columns": columns,
        "best": best,
        "protocol": protocol_used,
        "unlike": not alike and any(metric in per_token for metric in columns),
        "precisions": sorted({_precision(row["metrics"]) for row in rows}),
        "chance": rows[0]["metrics"].get("chance"),
        "item_count": rows[0]["metrics"].get("items"),
    }
