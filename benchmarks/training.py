"""Training speed and memory beside transformers' `Trainer`, in alternating runs on the same weights and batches.

    python benchmarks/training.py                    # the cases that suit a CPU
    python benchmarks/training.py llama-1b           # on a GPU; make just one visible

It needs only torch, transformers and NumPy, and accelerate for `Trainer`.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from measure import measure, print_table
from training_job import ENVIRONMENT, command, logged, write_batches, write_job

GPT2 = {"n_layer": 4, "n_embd": 256, "n_head": 4}
STILL_GPT2 = {**GPT2, "attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
ROBERTA = {"num_hidden_layers": 4, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024}
STILL_ROBERTA = {**ROBERTA, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
LLAMA = {"num_hidden_layers": 22, "hidden_size": 2048, "intermediate_size": 5632, "num_key_value_heads": 4}
SMALL = {"sequence_length": 256, "batch_size": 8, "steps": 5}
LARGE = {"sequence_length": 2048, "batch_size": 32, "steps": 12}
# type, config, vocabulary, train, execution
CASES = {
    "gpt2": ("gpt2", STILL_GPT2, 50257, SMALL, {}),
    "gpt2-dropout": ("gpt2", GPT2, 50257, SMALL, {}),
    "gpt2-small-vocabulary": ("gpt2", STILL_GPT2, 2048, SMALL, {}),
    "roberta": ("roberta", STILL_ROBERTA, 50265, SMALL, {}),
    "roberta-dropout": ("roberta", ROBERTA, 50265, SMALL, {}),
    "llama-1b": ("llama", LLAMA, 32000, LARGE, {"micro_batch_size": 8, "compile": True}),
}
WARM_UP_STEPS = 2
HEADINGS = ["Case", "Tokens/s", "Peer's", "Ratio", "Peak (MB)", "Peer's", "Ratio", "Loss gap", "Data wait", "MFU"]


def compare(case: str, options: argparse.Namespace) -> tuple[str, list[str]]:
    kind, config, vocabulary, size, execution = CASES[case]
    model = {"type": kind, "config": config, "vocab_size": vocabulary}
    model["objective"] = "masked" if kind == "roberta" else "causal"
    train = {**size, "learning_rate": 3e-4, "warmup": 0, "schedule": "constant"}
    threads = {"TOKENONCE_THREADS": str(options.threads), "OMP_NUM_THREADS": str(options.threads)}
    figures = []
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as folder:
            job, batches = write_job(Path(folder), model, train, execution), Path(folder, "batches.npz")
            write_batches(job, batches)
            ours = measure(command(job), env=ENVIRONMENT | threads)
            peer_script = Path(__file__).with_name("training_peer.py")
            theirs = measure([options.peer_python, peer_script, job, batches], env=threads)
            log, peer = logged(job), json.loads(Path(folder, "peer.json").read_text())
        tokens, timed = size["batch_size"] * size["sequence_length"], log[WARM_UP_STEPS:]
        figures.append(
            [
                tokens / median(line["step_seconds"] for line in timed),
                tokens / median(peer["seconds"][WARM_UP_STEPS:]),
                (log[-1]["peak_memory"] if peer["gpu_memory"] else ours.peak) / 1e6,
                (peer["gpu_memory"] or theirs.peak) / 1e6,
                max(abs(line["loss"] - loss) for line, loss in zip(log, peer["losses"], strict=True)),
                sum(line["data_wait_seconds"] for line in timed) / sum(line["step_seconds"] for line in timed),
                median(line.get("mfu", 0) for line in timed),
            ]
        )
    speed, peer_speed, peak, peer_peak, gap, wait, mfu = map(median, zip(*figures, strict=True))
    return peer["name"], [
        *(case, f"{speed:,.0f}", f"{peer_speed:,.0f}", f"{speed / peer_speed:.2f}"),
        *(f"{peak:,.0f}", f"{peer_peak:,.0f}", f"{peak / peer_peak:.2f}"),
        "other draws" if "dropout" in case else f"{gap:.0e}",
        f"{wait:.2%}",
        f"{mfu:.1%} (peer {mfu * peer_speed / speed:.1%})" if mfu else "",
    ]


def main(usual_cases: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=usual_cases, help=f"of: {', '.join(CASES)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    peers, rows = zip(*(compare(case, options) for case in options.cases), strict=True)
    print(f"Beside {peers[0]}, on {options.threads} threads; the median of {options.runs} alternating runs.\n")
    print_table(HEADINGS, list(rows))


if __name__ == "__main__":
    main(["gpt2", "gpt2-dropout", "gpt2-small-vocabulary"])
