"""A shard of conversations: beside its tokens and its index, a mask and a table of its examples."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.chat.examples import Examples, Rendered
from tokenonce.data.chat.facts import added_up
from tokenonce.data.chat.ids import ChatIds, Tokens
from tokenonce.data.chat.markers import Markers
from tokenonce.data.chat.stored import stored_template
from tokenonce.data.chat.template import Refusal
from tokenonce.data.dataset import EXAMPLE_ROW, INDEX_ROW
from tokenonce.data.tokenizers.adopt import id_type
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.job.job import Job
from tokenonce.stages.pretokenize.index import CountedShard, indexed_batches
from tokenonce.store.records import Amount, ChatFacts, Piece

GROUP_CHARACTERS = 4 << 20  # a template can make far more text than it is given
MOST_KINDS = 16  # of dropped text, since a file can name any number of roles


class ChatShards:
    def __init__(self, job: Job, encoder: Encoder, pairs: bool, completes: bool) -> None:
        template = stored_template(job.store, encoder.record)
        assert template
        markers = Markers(encoder.definition, template["tokens"])
        self._job, self._pairs = job, pairs
        self._examples, self._ids = Examples(template, markers, completes), ChatIds(encoder, markers)
        self.encoder = self._ids.encoder

    def write(self, piece: Piece) -> CountedShard | None:
        """None if the engine was caught out, which puts its earlier batches in doubt."""
        engine, dtype, size, unknown = self.encoder.engine, id_type(self.encoder.record["vocab_size"]), 0, 0
        facts = added_up([], self._pairs)
        types = {"tokens": np.dtype(dtype), "index": INDEX_ROW, "mask": np.dtype(bool), "examples": EXAMPLE_ROW}
        with ExitStack() as stack:
            out = {name: stack.enter_context(ArrayWriter(self._job.store, kind)) for name, kind in types.items()}
            for group, rows in self._groups(piece, facts):
                made = self._ids.encode([example for rendered in group for example in rendered.examples])
                if self.encoder.engine != engine:
                    return None
                counts, before = [len(rendered.examples) for rendered in group], out["tokens"].length
                table = _table(made, counts, before, out["index"].length)
                rows["end"] = before + np.concatenate([[0], made.ends])[np.cumsum(counts)]
                for name, array in zip(types, (made.ids, rows, made.mask, table), strict=True):
                    out[name].append(array)
                _count(facts, group, made, table)
                size += int(rows["bytes"].sum(dtype=np.int64))
                unknown += self.encoder.count_unknown(made.ids)
            files = {name: writer.keep() for name, writer in out.items()}
            amount: Amount = {"documents": out["index"].length, "tokens": out["tokens"].length, "bytes": size}
            return {"files": files, "dtype": dtype, **amount, "unknown": unknown, "chat": facts}

    def _groups(self, piece: Piece, facts: ChatFacts) -> Iterator[tuple[list[Rendered], np.ndarray]]:
        """Some conversations at a time, with their rows of the index. One that is refused has no example."""
        for documents, rows in indexed_batches(self._job, piece):
            done = 0
            while done < len(documents):
                group, size, first = list[Rendered](), 0, done
                with self._examples.within_bounds():
                    while done < len(documents) and size < GROUP_CHARACTERS:
                        try:
                            group.append(rendered := self._examples.of(documents[done]))
                            size += sum([len(example.text) for example in rendered.examples])
                        except Refusal as cause:
                            group.append(Rendered([], set()))
                            facts["refused"] += 1
                            facts.setdefault("refusal", {"position": int(rows["position"][done]), "cause": str(cause)})
                        done += 1
                yield group, rows[first:done]


def _table(made: Tokens, counts: list[int], tokens_before: int, rows_before: int) -> np.ndarray:
    table, starts = np.empty(len(made.ends), EXAMPLE_ROW), np.concatenate([[0], made.ends])[:-1]
    trained = np.append(np.flatnonzero(made.mask), len(made.mask))
    table["end"] = tokens_before + made.ends
    table["row"] = rows_before + np.repeat(np.arange(len(counts)), counts)
    table["prompt"] = np.minimum(trained[trained.searchsorted(starts)], made.ends) - starts
    return table


def _count(facts: ChatFacts, group: list[Rendered], made: Tokens, table: np.ndarray) -> None:
    spans = [span for rendered in group for example in rendered.examples for span in example.spans]
    # A token's options can keep the tokenizer from finding it where the template spells it.
    ending = zip(spans, made.turn_ends, strict=True)
    stops = [span.stop for span, end in ending if span.stop is not None and made.ids[end - 1] == span.stop]
    facts["examples"] += len(table)
    facts["trained"] += int(np.count_nonzero(made.mask))
    facts["empty"] += int(np.count_nonzero(table["prompt"] == np.diff(made.ends, prepend=0)))
    facts["turns"] += len(spans)
    facts["unstopped"] += len(spans) - len(stops)
    facts["unprompted"] += sum([not span.is_prompted for span in spans])
    facts["unended"] += sum([not span.is_ended for span in spans])
    facts["stops"] = sorted({*facts["stops"], *stops})
    dropped = facts["dropped"]
    for what in (what for rendered in group if rendered.dropped for what in sorted(rendered.dropped)):
        kind = what if what in dropped or len(dropped) < MOST_KINDS else "other text"
        dropped[kind] = dropped.get(kind, 0) + 1
