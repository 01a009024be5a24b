"""Whether a source's conversations can teach a model to answer, and to stop."""

from dataclasses import replace

from tokenonce.config.errors import UserError
from tokenonce.data.chat.facts import chat_facts
from tokenonce.data.dataset import Dataset
from tokenonce.model.batches.packs import PackRule, no_counts, pack_tables
from tokenonce.store.records import ChatFacts, PackCounts


def check_conversations(dataset: Dataset, counts: list[PackCounts], names: list[str], rule: PackRule) -> list[str]:
    """Refuse a source that teaches nothing, and give a warning for each lesser fault."""
    warnings = []
    for source, (name, found) in enumerate(zip(names, counts, strict=True)):
        shards = [dataset.shards[shard] for shard in dataset.shards_of(source)]
        if not (facts := chat_facts(shards)):
            continue
        are_whole = facts["examples"] + facts["refused"] == sum(shard["documents"] for shard in shards)
        what = "pairs" if facts["pairs"] else "conversations" if are_whole else "examples"
        if found["examples"]:
            whole = f"the {found['examples']:,} {what} of '{name}'"
            warnings += _about_masks(found, whole) + _about_lengths(found, whole, rule.length)
            warnings += _about_stops(facts, name)
        warnings += _about_validation(dataset, source, rule, f"held-out {what} of '{name}'")
    return warnings


def _about_validation(dataset: Dataset, source: int, rule: PackRule, what: str) -> list[str]:
    found = no_counts()
    for _ in pack_tables(dataset, "validation", source, replace(rule, packs=False), found):
        pass
    late, empty = found["too_long"], found["untrained"]
    causes = {
        f"in {late:,}, the answer starts beyond the {rule.length:,} tokens of a sequence": late,
        f"in {empty:,}, the mask is empty": empty,
    }
    said, lost = "; ".join(filter(causes.get, causes)), late + empty
    return [f"{lost:,} of the {found['examples']:,} {what} are not scored: {said}."] * bool(lost)


def _about_masks(found: PackCounts, whole: str) -> list[str]:
    cure = "Check that the assistant's turns have the role `assistant`; `tokenonce inspect --document 0` shows a mask."
    if found["untrained"] == found["examples"]:
        raise UserError(f"the mask is empty in all of {whole}, so there is nothing to learn. {cure}")
    return [f"the mask is empty in {found['untrained']:,} of {whole}, which are left out."] * bool(found["untrained"])


def _about_lengths(found: PackCounts, whole: str, length: int) -> list[str]:
    cure = f"A `sequence_length` of {found['longest']:,} would hold the longest."
    if found["untrained"] + found["too_long"] == found["examples"]:
        raise UserError(f"in all of {whole}, the answer starts beyond the {length:,} tokens of a sequence. {cure}")
    if not (longer := found["cut"] + found["too_long"]):
        return []
    fates = {
        f"{found['cut']:,} lose their end, and with it the token that stops the answer": found["cut"],
        f"{found['too_long']:,} are left out, since nothing of an answer would remain": found["too_long"],
    }
    return [f"{longer:,} of {whole} are longer than {length:,} tokens: {'; '.join(filter(fates.get, fates))}. {cure}"]


def _about_stops(facts: ChatFacts, name: str) -> list[str]:
    turns, unstopped = facts["turns"], facts["unstopped"]
    if turns and facts["unended"] == turns:
        raise UserError(
            f"no answer of '{name}' ends in a stop token, since the chat template stops a turn only by starting the "
            "next. Set the tokenizer's `complete_turns: true` to add that token."
        )
    if turns and unstopped == turns:
        raise UserError(
            f"no answer of '{name}' ends in a stop token, so the model would never learn to stop. The chat template "
            "must end the assistant's turn with one of the tokenizer's special tokens, such as `{{ eos_token }}`. "
            "Give the tokenizer a `chat_template` that does, or use the tokenizer that the template was made for."
        )
    never = (
        f"{unstopped:,} of the {turns:,} answers of '{name}' end in no stop token, so they teach nothing of stopping"
    )
    return [f"{never}. Some templates stop only at the next turn."] * bool(unstopped)
