"""From phrases to the documents that hold them, and to the steps that saw them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from tokenonce.cli.tracing.runs import Place, Traced
from tokenonce.config.errors import UserError
from tokenonce.data.dataset import Fate, Span
from tokenonce.data.phrases.search import Occurrence, Search
from tokenonce.data.phrases.spelling import Spelling
from tokenonce.store.damage import check

CONTEXT_TOKENS = 12  # shown either side of a phrase


class Match(Place):
    steps: list[int]  # of the run that was asked about
    earlier_steps: dict[str, list[int]]  # of the runs that it starts from, if they saw it
    fates: dict[str, str]  # what became of the matching text in each run's dataset, if that has the document
    occurrences: int
    phrases: list[int]  # the numbers of those that it holds
    text: str  # around the first


class Finder:
    def __init__(self, name: str, runs: list[Traced], phrases: Sequence[str]) -> None:
        self._name, self._runs, self.notes = name, runs, list[str]()
        self._searches: dict[str, Search] = {}
        self._spelt: dict[str, tuple[Spelling, list[bytes]]] = {}
        for run in runs:
            if run.data.tokenizer["content"] not in self._spelt:
                self._spelt[run.data.tokenizer["content"]] = self._spell(run, phrases)

    def matches(self) -> Iterator[Match]:
        """In the order of the sources and their files. A piece that several runs have is searched once."""
        pieces = defaultdict[tuple[object, ...], list[tuple[Traced, int]]](list)
        for run in self._runs:
            for source in sorted(run.data.sources, key=lambda source: source.name):
                for listed in source.as_listed:
                    piece = (source.name, *listed.piece.provenance, run.data.tokenizer["content"])
                    pieces[piece].append((run, run.data.number_of(listed)))
        for readers in pieces.values():
            (run, shard), dataset = readers[0], readers[0][0].history.dataset
            found = ((dataset.document_at(shard, one.span.start), one) for one in self._search(run).occurrences(shard))
            for (row, document), group in groupby(found, itemgetter(0)):
                yield self._match(readers, row, document, [one for _, one in group])

    def _match(self, readers: list[tuple[Traced, int]], row: int, document: Span, found: list[Occurrence]) -> Match:
        steps, fates = {}, {}
        for run, shard in readers:
            spans = [one.span._replace(shard=shard) for one in found]
            steps[run.name], fates[run.name] = run.history.steps_with(spans, run.last), _fate(run, row, spans)
        (run, shard), first = readers[0], min(found).span
        around = Span(
            shard, max(first.start - CONTEXT_TOKENS, document.start), min(first.end + CONTEXT_TOKENS, document.end)
        )
        return {
            **run.place(shard, row),
            "steps": steps.pop(self._name, []),
            "earlier_steps": {name: theirs for name, theirs in steps.items() if theirs},
            "fates": fates,
            "occurrences": len(found),
            "phrases": sorted({one.phrase for one in found}),
            "text": run.text(around, document),
        }

    def _search(self, run: Traced) -> Search:
        if (key := run.data.record["key"]) not in self._searches:
            self._searches[key] = Search(run.history.dataset, *self._spelt[run.data.tokenizer["content"]])
        return self._searches[key]

    def _spell(self, run: Traced, phrases: Sequence[str]) -> tuple[Spelling, list[bytes]]:
        store = run.history.dataset.store
        spelling = Spelling(check(store, run.data.tokenizer["files"]["tokenizer.json"]).read_bytes())
        if not all(spelt := list(map(spelling.of_phrase, phrases))):
            raise UserError(f"the tokenizer of run '{run.name}' keeps nothing of this text. Seek a longer phrase.")
        if any(map(spelling.loses_part_of, phrases)):
            self.notes.append(
                f"the tokenizer of run '{run.name}' turns part of this text into its unknown token, which matches "
                "nothing. Seek the text on either side of that part."
            )
        return spelling, spelt


def _fate(run: Traced, row: int, spans: list[Span]) -> str:
    dataset = run.history.dataset
    fate = Fate(dataset.fates(spans[0].shard)[row])
    if fate in (Fate.UNSELECTED, Fate.UNSCORED) and any(dataset.positions("validation", span) for span in spans):
        fate = Fate.VALIDATION  # the end of a divided document, which `where` leaves
    if fate == Fate.DIVIDED:
        fate = Fate.TRAIN if any(dataset.positions("train", span) for span in spans) else Fate.VALIDATION
    return fate.name.lower()
