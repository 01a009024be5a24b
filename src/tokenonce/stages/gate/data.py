"""Whether the tokens suit the run."""

import math

from tokenonce.config.errors import UserError
from tokenonce.config.objective import Targets
from tokenonce.data.dataset import Dataset
from tokenonce.model.batches.mixture import Mixture
from tokenonce.model.origin import objective_in
from tokenonce.stages.gate.item import Item
from tokenonce.store.checksums import dataset_files, dataset_groups
from tokenonce.store.damage import check
from tokenonce.store.records import TrainingLength


def check_tokenizer(item: Item) -> None:
    tokenizer = item["tokenizer"]
    for name, parent in item["parents"].items():
        if parent["tokenizer"]["vocabulary"] != tokenizer["vocabulary"]:
            sizes = f"{tokenizer['vocab_size']:,} tokens against {parent['tokenizer']['vocab_size']:,}"
            raise UserError(
                f"its tokenizer is not that of {name} ({sizes}), so the same ids would mean other text. "
                "Give the dataset that model's own tokenizer."
            )
    if objective_in(item["model"]).targets is Targets.MASKED_TOKENS and tokenizer["mask_id"] is None:
        raise UserError(
            "the objective 'masked' needs a tokenizer with a mask token, and this one has none. "
            "Train one with `style: roberta`, or use a masked model's."
        )


def check_small_files(dataset: Dataset) -> None:
    """The others are checked by items of their own, as their checksums are stored."""
    large = {file["path"] for group in dataset_groups(dataset.record) for file in group.files}
    for file in dataset_files(dataset.record):
        if file["path"] not in large:
            check(dataset.store, file)


def check_data(dataset: Dataset, mixture: Mixture, item: Item) -> TrainingLength:
    """Refuse too little data, and give how long training is and how often it repeats each source."""
    training, names = mixture.training, item["names"]
    if mixture.sequences < training.batch_size:
        raise UserError(_less_than_a_batch(dataset, mixture, item["dataset_name"]))
    if training.batch_size < item["ranks"]:
        raise UserError(
            f"a `batch_size` of {training.batch_size} leaves some of {item['ranks']} GPUs without a sequence. "
            "It counts sequences over all ranks: raise it, or ask for fewer GPUs."
        )
    for name, part, weight in zip(names, mixture.parts, mixture.weights, strict=False):
        if weight and not len(part):
            raise UserError(
                f"the source '{name}' has {part.tokens:,} tokens to train on, less than one sequence of "
                f"{training.sequence_length:,}, so it cannot give its share. Add text to it, or leave it out."
            )
    natural = [mixture.repeats[0] * bool(source["train"]["tokens"]) for source in dataset.sources]
    repeats = mixture.repeats if item["weights"] else natural
    most, name = max(zip(repeats, names, strict=True))
    if training.max_repeats and round(most, 9) > training.max_repeats:
        fitting = math.floor(mixture.steps * training.max_repeats / most)
        raise UserError(
            f"the source '{name}' would be repeated {most:,.2f} times, and `max_repeats` is {training.max_repeats:g}. "
            f"Train for at most {fitting:,} steps, lower its weight, add text to it, or raise `max_repeats`."
        )
    return {
        "steps": mixture.steps,
        "tokens": round(mixture.steps * mixture.tokens_per_step),
        "epochs": mixture.steps * training.batch_size / mixture.sequences,
        "repeats": repeats,
    }


def _less_than_a_batch(dataset: Dataset, mixture: Mixture, name: str) -> str:
    rows, length = mixture.training.batch_size, mixture.training.sequence_length
    trained = [source["train"] for source in dataset.sources]
    tokens, documents = (sum(amount[count] for amount in trained) for count in ("tokens", "documents"))
    held_out = len(dataset.extent("validation"))
    has = f"the dataset '{name}' has {tokens:,} tokens to train on, in {documents:,} document{'s' * (documents != 1)}"
    has += f" ({held_out:,} more are held out)" if held_out else ""
    needs = f"one batch needs {rows * length:,} ({rows:,} sequences of {length:,})"
    if not tokens:
        return f"{has}: it is empty, and {needs}. Check that its sources hold text, and that cleaning keeps it."
    if mixture.training.packing == "documents" or dataset.has_conversations():
        needs = f"one batch needs {rows:,} sequences, where they make {mixture.sequences:,}"
    elif tokens >= rows * length:
        needs += f", each from one source, where they make {mixture.sequences:,}"
    smaller = f"`batch_size` to {mixture.sequences:,}, or " if mixture.sequences else "`batch_size` and "
    return f"{has}, and {needs}. Add text, or lower {smaller}`sequence_length`."
