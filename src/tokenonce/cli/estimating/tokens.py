"""How many tokens a run trains on, and how many its dataset has."""

import math
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tokenonce.config.errors import UserError
from tokenonce.config.lineage import dataset_of, objective_of
from tokenonce.config.objective import OBJECTIVES
from tokenonce.config.source import Source
from tokenonce.config.training import Training
from tokenonce.data.chat.conversation import Conversation, conversation_in, plain_text
from tokenonce.data.readers import read_documents
from tokenonce.data.readers.names import suggests_compression
from tokenonce.plan.data.walk import Walk
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs.gate import data_of, gate
from tokenonce.plan.runs.weights import final_model

BYTES_PER_TOKEN = 4
COMPRESSION = 3
TOKENS_PER_TURN = 5  # that a chat template adds
SAMPLED_PAIRS = 200


class Tokens(NamedTuple):
    trained: int | None
    in_dataset: int | None
    assumptions: list[str]


def tokens_of(plan: Planner, name: str, training: Training) -> Tokens:
    prepared, exact = None, None
    with suppress(UserError):  # such as a corpus that is not there yet
        if data := data_of(plan, name):
            prepared = sum(source["train"]["tokens"] for source in data.record["sources"])
            model = final_model(plan, name)
            exact = (model and model.record) or gate(plan, name, trained=True)
    if exact:
        return Tokens(exact["tokens"], prepared, [])
    sources = plan.config.datasets[str(dataset_of(plan.config.runs, name))].all_sources
    sizes = [] if prepared else [_text_bytes(plan.config.sources[source]) for source in sources]
    held = prepared or (sum(filter(None, sizes)) // BYTES_PER_TOKEN if all(sizes) else None)
    batch = training.batch_size * training.sequence_length
    assumptions = ["sequences without padding"] * (training.packing == "documents")
    if OBJECTIVES[objective_of(plan.config.runs, name)].compares:
        pairs = [pair for source in sources for pair in _first_pairs(plan.config.sources[source], training)]
        batch = training.batch_size * sum(pairs) // len(pairs) if pairs else 2 * batch
        assumptions = [f"pairs as long as the first {len(pairs):,} in its files"] if pairs else assumptions
    if not training.epochs:
        return Tokens(batch * (training.steps or math.ceil((training.tokens or 0) / batch)), held, assumptions)
    if held and not prepared:
        assumptions.append(
            f"a token for each {BYTES_PER_TOKEN} bytes of its files or their `limit`, "
            f"and {COMPRESSION} times that for compressed ones"
        )
    return Tokens(held and batch * max(1, int(training.epochs * held / batch)), held, assumptions)


def _first_pairs(source: Source, training: Training) -> list[int]:
    """Roughly the tokens of each. A batch counts pairs, and most are far shorter than two sequences."""
    sizes = []
    with suppress(UserError, OSError):
        for file in islice((file for pattern in source.path for file in Walk(pattern).files() if file.status), 1):
            for *_, document in islice(read_documents(file.path, file.path, source, lambda *_: None), SAMPLED_PAIRS):
                if document:
                    pair = conversation_in(document)
                    prompt = _tokens_in({"messages": pair["messages"], "tools": pair.get("tools", [])})
                    sides = (prompt + _tokens_in({"messages": turns}) for turns in (pair["chosen"], pair["rejected"]))
                    sizes.append(sum(min(side, training.sequence_length) for side in sides))
    return sizes


def _tokens_in(conversation: Conversation) -> int:
    return len(plain_text(conversation).encode()) // BYTES_PER_TOKEN + TOKENS_PER_TURN * len(conversation["messages"])


def _text_bytes(source: Source) -> int | None:
    """Roughly, and without a look at the network or into a file."""
    sizes = []
    with suppress(UserError):
        sizes = [
            file.status.st_size * (COMPRESSION if suggests_compression(file.path) else 1)
            for pattern in source.path
            for file in Walk(pattern).files()
            if file.status
        ]
    return min(filter(None, [sum(sizes), source.limit]), default=None)
