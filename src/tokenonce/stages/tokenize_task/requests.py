"""The ids of a harness task's requests, by the protocol of the harness's own class for transformers models."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.arrays import ArrayWriter
from tokenonce.data.chat.stored import TODAY
from tokenonce.data.tasks.arrays import REQUEST_ROW
from tokenonce.data.tasks.items import in_groups
from tokenonce.data.tasks.requests import CHAT_MARK, Chat, Request, read_requests
from tokenonce.data.tokenizers.reference import GROUP_CHARACTERS, load
from tokenonce.job.job import Item as JobItem
from tokenonce.job.job import Job
from tokenonce.store.damage import check
from tokenonce.store.records import LongestContinuation, StoredFile, TokenizerFacts

Ids = list[int]


class RequestsItem(JobItem):
    requests: StoredFile  # of a harness task
    tokenizer: TokenizerFacts
    chat: bool


def tokenize_requests(job: Job, item: RequestsItem) -> None:
    store, facts = job.store, item["tokenizer"]
    paths = {name: check(store, file) for name, file in facts["files"].items()}
    protocol, requests = Protocol(paths["tokenizer.json"], facts), read_requests(check(store, item["requests"]))
    if item["chat"]:
        requests = map(_chat_writer(paths["tokenizer.json"].parent), requests)
    longest: LongestContinuation = {"tokens": 0}
    stops, merged, widest, most_tokens = dict[tuple[str, ...], int](), set[int](), 0, 0
    with ArrayWriter(store, np.uint32) as ids, ArrayWriter(store, REQUEST_ROW) as rows:
        for request, context, tokens, is_merged in protocol.encode(requests):
            number, most = request["item"], request.get("most_tokens", 0)
            if request["kind"] == "likelihood" and len(tokens) > longest["tokens"]:
                longest = {"tokens": len(tokens), "item": number + 1}
            if request["kind"] != "rolling":
                widest = max(widest, len(context) + (most or len(tokens) - 1))
            merged |= {number} if is_merged else set()
            stop = stops.setdefault(tuple(request["until"]), len(stops)) if most else 0
            most_tokens = max(most_tokens, most)
            rows.append(np.array([(number, len(context), len(tokens), most, stop)], REQUEST_ROW))
            ids.append(np.array(context + tokens, np.uint32))
        files = {"ids": ids.keep(), "continuations": rows.keep()}
    if stops:
        files["stops"] = _keep_json(job, {"until": list(stops), "spellings": protocol.spellings()})
    if merged:
        job.say(f"in {len(merged):,} items a token spans the end of the context, and the harness does not score it.")
    counts = {"merged_items": len(merged), "widest": widest, "most_generated": most_tokens}
    store.commit("task_tokens", item["key"], files, tokens=ids.length, longest=longest, **counts)


class Protocol:
    """Unlike a corpus, a prompt may spell control tokens, and gets whatever the tokenizer adds to a text."""

    def __init__(self, definition: Path, facts: TokenizerFacts) -> None:
        self._tokenizer = load(definition.read_bytes())
        self._tokenizer.encode_special_tokens = False
        self._first = facts["eos_id"] if facts["bos_id"] is None else facts["bos_id"]
        self._first_text = self._tokenizer.decode([self._first], skip_special_tokens=False)

    def encode(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Ids, Ids, bool]]:
        """For each continuation: its context's ids, its own, and whether a token spans the two."""
        for group in in_groups(requests, GROUP_CHARACTERS):
            encoded = iter(self._ids([text for request in group for text in self._texts(request)]))
            for request in group:
                context = next(encoded)
                for text in request["continuations"]:
                    yield request, *self._divide(request, context, text, encoded)

    def spellings(self) -> list[str]:
        """Each token's text after another token, by which a job tells that it has generated a stop string."""
        before = self._tokenizer.encode("a", add_special_tokens=False).ids
        pairs = [[*before, token] for token in range(self._tokenizer.get_vocab_size())]
        known, *texts = self._tokenizer.decode_batch([before, *pairs], skip_special_tokens=False)
        return [text.removeprefix(known) for text in texts]

    def _texts(self, request: Request) -> list[tuple[str, bool]]:
        """The context and then each whole text, with whether the tokenizer may add its tokens."""
        context, endings = request["context"], request["continuations"]
        if request["kind"] == "generation":
            return [(context, True)]
        adds = bool(context) or request["kind"] == "rolling"
        return [(context.rstrip(), adds), *((context + ending, adds) for ending in endings)]

    def _divide(self, request: Request, context: Ids, text: str, encoded: Iterator[Ids]) -> tuple[Ids, Ids, bool]:
        if request["kind"] == "generation":
            return context or [self._first], [], False
        whole = next(encoded)
        if request["kind"] == "rolling":
            return [self._first], whole, False
        if not request["context"] and whole[:1] == [self._first]:
            context = whole[:1]
        if len(whole) <= len(context):
            raise UserError(
                f"item {request['item'] + 1:,}: {text!r:.60} adds no token to its context under this tokenizer, so the "
                "harness cannot score it. Mend the item, or choose another task."
            )
        return context or [self._first], whole[len(context) :], whole[: len(context)] != context

    def _ids(self, texts: list[tuple[str, bool]]) -> list[Ids]:
        found: list[Ids] = []
        marked = ((text, adds and not text.startswith(self._first_text)) for text, adds in texts)
        for adds, alike in itertools.groupby(marked, lambda pair: pair[1]):
            encodings = self._tokenizer.encode_batch_fast([text for text, _ in alike], add_special_tokens=adds)
            found += (encoding.ids for encoding in encodings)
        return found


def _chat_writer(folder: Path) -> Callable[[Request], Request]:
    import jinja2
    from transformers import AutoTokenizer
    from transformers.utils import chat_template_utils

    tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    if not tokenizer.chat_template:
        raise UserError(
            "`chat: true` needs a chat template, and a model that is scored on it has none. Remove `chat`, or give "
            "that model a task of its own without it."
        )

    def render(messages: list[dict[str, str]], opens: bool) -> str:
        options: dict[str, Any] = {"add_generation_prompt": opens, "continue_final_message": not opens}
        with patch.object(chat_template_utils, "datetime", SimpleNamespace(now=lambda: TODAY)):
            return str(tokenizer.apply_chat_template(messages, tokenize=False, **options))

    def text_of(chat: Chat) -> str:
        try:
            try:
                return render(chat["messages"], chat["add_generation_prompt"])
            except jinja2.TemplateError:  # the harness too then leaves out the task's instructions
                others = [message for message in chat["messages"] if message["role"] != "system"]
                return render(others, chat["add_generation_prompt"])
        except (jinja2.TemplateError, ValueError) as error:
            raise UserError(f"the chat template refuses its prompts ({error}). Remove `chat`.") from None

    def write(request: Request) -> Request:
        parts = request["context"].split(CHAT_MARK)
        parts[1::2] = (text_of(json.loads(part)) for part in parts[1::2])
        return {**request, "context": "".join(parts)}

    return write


def _keep_json(job: Job, value: object) -> StoredFile:
    with job.store.draft() as draft:
        draft.write_text(json.dumps(value), encoding="ascii")
        return job.store.keep(draft, ".json")
