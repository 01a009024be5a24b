"""What a source of conversations needs of its tokenizer, and what its shards say of how the template took them."""

from collections.abc import Sequence
from typing import Protocol

from tokenonce.config.errors import UserError
from tokenonce.data.chat.facts import chat_facts
from tokenonce.data.chat.stored import TODAY, stored_template
from tokenonce.data.lines import locate
from tokenonce.plan.data.sources import Piece
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner, once
from tokenonce.store.keys import make_key
from tokenonce.store.records import ShardRecord


class Tokenized(Protocol):
    piece: Piece
    record: ShardRecord


@once("tokenizer")
def template_key(plan: Planner, name: str) -> str | None:
    """All that decides a conversation's ids and mask, beyond the tokenizer's `content`. None if it has no template."""
    record = tokenizer(plan, name)
    if not (record and (template := stored_template(plan.store, record))):
        return None
    definition = record["files"]["tokenizer.json"]["sha256"]  # `content` leaves out the control tokens
    return make_key("chat", template, definition, TODAY.isoformat(), plan.config.tokenizers[name].complete_turns)


def require_template(plan: Planner, source: str, name: str) -> None:
    if template_key(plan, name) is None:
        raise UserError(
            f"source `{source}` holds conversations, and tokenizer `{name}` has no chat template. Set "
            f"`tokenizers.{name}.chat_template` to a Jinja file, or take the tokenizer of a chat model."
        )


def review_refusals(plan: Planner, source: str, name: str, shards: Sequence[Tokenized]) -> None:
    refusing = [shard for shard in shards if "refusal" in shard.record["chat"]]
    if not refusing:
        return
    piece, refusal = refusing[0].piece, refusing[0].record["chat"]["refusal"]
    assert piece.file.cut
    where = f"piece {piece.number + 1} of {piece.file.name}"
    if plan.store.intact({"files": {n: f for n, f in piece.file.cut["files"].items() if not n.isdigit()}}):
        member, line = locate(plan.store, piece.file.cut, piece.number, refusal["position"])
        where = f"{piece.file.name}{f' ({member})' if member else ''}, line {line}"
    count = sum(shard.record["chat"]["refused"] for shard in refusing)
    said = f"source `{source}`: the chat template of tokenizer `{name}` refuses"
    first = f"{where}: {refusal['cause']!r}"
    if count == sum(shard.record["documents"] for shard in shards):
        raise UserError(f"{said} every conversation, as at {first}. Mend them, or set another `chat_template`.")
    if plan.config.sources[source].on_error == "fail":
        raise UserError(
            f"{said} {count:,} of its conversations, first at {first}. Mend them, set another `chat_template`, or "
            "set `on_error: skip` to leave them out."
        )
    plan.tell(f"warning: {said} {count:,} of its conversations, which are left out. The first is at {first}.")


def warn_of_template(plan: Planner, source: str, name: str, shards: Sequence[Tokenized]) -> None:
    facts, about = chat_facts(shard.record for shard in shards), f"warning: source `{source}`:"
    if facts is None:
        return
    for what, count in facts["dropped"].items():
        plan.tell(
            f"{about} the chat template of tokenizer `{name}` leaves out the text of {what} in {count:,} of its "
            "conversations. If the model is to see that, set a `chat_template` that writes it."
        )
    cure = f"Set `tokenizers.{name}.complete_turns: true` to"
    if unprompted := facts["unprompted"]:
        plan.tell(
            f"{about} the chat template of tokenizer `{name}` writes {unprompted:,} of its turns without the prompt "
            f"that it gives a model at inference. {cure} store them after that prompt."
        )
    if unended := facts["unended"]:
        plan.tell(
            f"{about} the chat template of tokenizer `{name}` stops a turn only by starting the next, so {unended:,} "
            f"last turns have no stop token. {cure} add it."
        )
