"""Adding up what shards of conversations say of themselves."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from tokenonce.store.records import ChatFacts, Shard

_Count = Literal["examples", "trained", "turns", "unstopped", "empty", "unprompted", "unended", "refused"]


def added_up(facts: Sequence[ChatFacts], pairs: bool) -> ChatFacts:
    def total(name: _Count) -> int:
        return sum(part[name] for part in facts)

    return ChatFacts(
        pairs=pairs,
        examples=total("examples"),
        trained=total("trained"),
        turns=total("turns"),
        unstopped=total("unstopped"),
        stops=sorted({stop for part in facts for stop in part["stops"]}),
        empty=total("empty"),
        unprompted=total("unprompted"),
        unended=total("unended"),
        refused=total("refused"),
        dropped=dict(sorted(sum((Counter(part["dropped"]) for part in facts), Counter[str]()).items())),
    )


def chat_facts(shards: Iterable[Shard]) -> ChatFacts | None:
    """Those of a source's shards. None for plain text."""
    facts = [shard["chat"] for shard in shards if "chat" in shard]
    return added_up(facts, facts[0]["pairs"]) if facts else None
