"""`inspect` with no option: a dataset's counts, what each source has lost, its lengths and its scores."""

from tokenonce.cli.inspecting.documents import Inspected
from tokenonce.cli.inspecting.examples import template_lines, trained_text
from tokenonce.cli.inspecting.scores import Look, describe_score, score_text
from tokenonce.cli.lengths import describe_lengths, format_lengths
from tokenonce.config.base import Json
from tokenonce.config.errors import readable_size
from tokenonce.data.losses import Loss, source_losses
from tokenonce.store.records import SPLITS


def summarize(inspected: Inspected, split: str | None) -> Json:
    dataset, manifest = inspected.dataset, inspected.manifest
    bounds = (dataset.items(shard, split) for shard in dataset.order)
    sources = [
        source if "lost" in source else source | source_losses(dataset, number, source)  # an older manifest lacks them
        for number, source in enumerate(manifest["sources"])
    ]
    return {
        **{name: manifest[name] for name in ("key", "documents", "tokens", *SPLITS)},
        "sources": sources,
        "contamination": manifest["contamination"],
        "unknown": manifest.get("unknown", {}),
        "shards": len(dataset.shards),
        "lengths": describe_lengths(end - start for start, end in bounds),
        "scores": [describe_score(inspected, of, name, Look()) for of in sources for name in of.get("scores", ())],
    }


def summary_text(summary: Json, /) -> str:
    lines = [f"{summary['documents']:,} documents and {summary['tokens']:,} tokens in {summary['shards']:,} shards"]
    lines += [
        f"  {name}: {summary[name]['documents']:,} documents, {summary[name]['tokens']:,} tokens"
        + trained_text(summary[name])
        for name in SPLITS
    ]
    for source in summary["sources"]:
        lines.append(
            f"Source {source['name']}: {source['read']:,} read = {source['documents']:,} kept + "
            f"{sum(source['dropped'].values()):,} dropped; {sum(source[name]['tokens'] for name in SPLITS):,} tokens"
        )
        lines += template_lines(source["chat"]) if "chat" in source else []
        lines += _loss_table(source)
        if unknown := summary["unknown"].get(source["name"]):
            lines.append(f"  {unknown['tokens']:>11,} tokens ({unknown['share']:.2%}) are the unknown token")
    lines += [
        f"Task {name}: found in {task['documents']:,} documents" for name, task in summary["contamination"].items()
    ]
    if any(source["dropped"] for source in summary["sources"]):
        lines.append("~ marks an estimate. --dropped [REASON] shows examples.")
    lines += [
        format_lengths(summary["lengths"], "an example" if "examples" in summary["train"] else "a document"),
        *map(score_text, summary["scores"]),
    ]
    if summary["scores"]:
        lines.append("--score NAME shows examples, and --threshold tries another threshold.")
    return "\n".join(lines)


def _loss_table(source: Json) -> list[str]:
    losses: list[tuple[str, Loss]] = sorted(source["lost"].items())
    losses += [("trimmed from the documents that cleaning kept", source["trimmed"])] if source["trimmed"] else []
    rows = [("documents", "text", "tokens", "lost as")] if losses else []
    for reason, loss in losses:
        size = "" if loss["bytes"] is None else "~" * ("bytes" in loss["estimated"]) + readable_size(loss["bytes"])
        tokens = "" if loss["tokens"] is None else "~" * ("tokens" in loss["estimated"]) + f"{loss['tokens']:,}"
        rows.append((f"{loss['documents']:,}" if loss["documents"] else "", size, tokens, reason))
    return [f"  {documents:>11} {size:>9} {tokens:>16}  {reason}" for documents, size, tokens, reason in rows]
