"""Fine-tuning on conversations beside TRL's SFTTrainer: trained tokens a second, and peak memory.

    python benchmarks/tuning.py alpaca.json --peer-python PEERS/bin/python

The file holds Alpaca records. Both sides start from the same pretrained model, learn the assistant's tokens alone, and
take about the same number of tokens a step. TRL runs both packed and padded, with gradient checkpointing off, and is
compared at the faster of the two. Its Python needs trl and peft.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from measure import measure, print_table

CHECKOUT = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA = {"rank": 16, "alpha": 32, "targets": ["q_proj", "v_proj"]}
LENGTH, WARM_UP_STEPS = 1024, 1


def ours(folder: Path, model: str, lora: dict | None, options: argparse.Namespace) -> tuple[float, int, dict]:
    """Trained tokens a second, the job's peak, and what TRL must know to do the same."""
    train = {"steps": WARM_UP_STEPS + options.steps, "sequence_length": LENGTH, "batch_size": options.batch_size}
    run = {"dataset": "chat", "model": {"pretrained": model, "lora": lora}, "train": train | {"learning_rate": 1e-5}}
    config = {
        "sources": {
            "chat": {"path": options.records, "messages": {"user": "{instruction}\n{input}", "assistant": "{output}"}}
        },
        "tokenizers": {"own": {"path": model}},
        "datasets": {"chat": {"sources": ["chat"], "tokenizer": "own", "validation": 0}},
        "runs": {"tuned": run | {"execution": {"log_every": 1}}},
    }
    (folder / "bench.yaml").write_text(json.dumps(config))
    snakemake = [Path(sys.executable).with_name("snakemake"), "results/runs/tuned/model", "--cores", options.threads]
    measure([*snakemake, "-s", CHECKOUT / "Snakefile", "--configfile", "bench.yaml"], folder)
    log, journal = (_lines(folder / "results" / name) for name in ("runs/tuned/log.jsonl", "jobs.jsonl"))
    trained = log[-1]["trained_tokens"] - log[WARM_UP_STEPS - 1]["trained_tokens"]
    speed = trained / sum(line["step_seconds"] for line in log[WARM_UP_STEPS:])
    peak = [job["peak_memory"] for job in journal if job["rule"] == "train"][-1]
    table = json.loads(next(folder.glob("store/records/gate/*/*.json")).read_text())["stretches"]
    (counts,), (sequences,) = table["packs"], table["ends"]
    facts = {"waste": 1 - counts["tokens"] / sequences / LENGTH, "per_sequence": counts["examples"] / sequences}
    return speed, peak, train | facts | {"model": model, "lora": lora, "records": options.records}


def peer(folder: Path, facts: dict, packing: bool, options: argparse.Namespace) -> tuple[float, int]:
    (folder / "peer.json").write_text(json.dumps(facts | {"packing": packing}))
    command = [options.peer_python, Path(__file__).resolve().with_name("tuning_peer.py"), folder / "peer.json"]
    measured = measure(command, folder, {"OMP_NUM_THREADS": str(options.threads)})
    steps = json.loads((folder / "steps.json").read_text())[WARM_UP_STEPS:]
    return sum(step["trained"] for step in steps) / sum(step["seconds"] for step in steps), measured.peak


def _lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("records", type=os.path.abspath)
    parser.add_argument("--peer-python", type=os.path.abspath, default=sys.executable)
    parser.add_argument("--cases", nargs="+", choices=["full", "lora"], default=["full", "lora"])
    parser.add_argument("--steps", type=int, default=4, help="that are timed")
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    model, rows = snapshot_download(MODEL, allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"]), []
    for case in options.cases:
        with tempfile.TemporaryDirectory() as name:
            speed, peak, facts = ours(folder := Path(name), model, LORA if case == "lora" else None, options)
            packed, padded = (peer(folder, facts, packing, options) for packing in (True, False))
        speeds = [f"{figure:.0f}" for figure in (speed, packed[0], padded[0])]
        peaks = [f"{figure / 1e6:,.0f}" for figure in (peak, packed[1], padded[1])]
        rows.append([case, *speeds, f"{speed / max(packed, padded)[0]:.2f}", *peaks])
    print(f"{MODEL} on {options.threads} threads. Packing wastes {facts['waste']:.2%} of the positions.\n")
    print_table(
        ["Case", "Trained tokens/s", "TRL packed", "TRL padded", "Ratio", "Peak (MB)", "TRL packed", "TRL padded"], rows
    )


if __name__ == "__main__":
    main()
