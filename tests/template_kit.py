"""Small chat templates, and what transformers says their ids and masks are, found without our own code."""

import json
from datetime import datetime
from itertools import groupby
from types import SimpleNamespace
from unittest import mock

import numpy as np
from tokenizer_kit import END, styled, write_folder
from tokenizers import AddedToken, Tokenizer

from tokenonce.data.chat.conversation import as_document
from tokenonce.data.pieces import write_piece
from tokenonce.data.tokenizers.adopt import adopt
from tokenonce.data.tokenizers.encode import Encoder
from tokenonce.job.job import Job
from tokenonce.stages.pretokenize.chat import ChatShards

MARKERS = ["<|s|>", "<|e|>", "<|u|>", "<|a|>", "<|t|>"]
_EACH = "{% for m in messages %}"
_PROMPT = "{% if add_generation_prompt %}<|s|>assistant\n{% endif %}"
PLAIN = _EACH + "<|s|>{{ m.role }}\n{{ m.content }}<|e|>\n{% endfor %}" + _PROMPT
# The last turn ends otherwise than the others, as in OLMo 3.
LAST_DIFFERS = (
    _EACH + "<|s|>{{ m.role }}\n{{ m.content }}"
    "{{ eos_token if loop.last and m.role == 'assistant' else '<|e|>\n' }}{% endfor %}" + _PROMPT
)
# The text has an end token of its own, as in Phi-3.
ENDS_THE_TEXT = PLAIN + "{% if not add_generation_prompt %}{{ eos_token }}{% endif %}"
# Only the last turn keeps its reasoning, as in Qwen3.
DROPS_REASONING = (
    _EACH + "<|s|>{{ m.role }}\n{% if loop.last and m.reasoning_content %}<think>{{ m.reasoning_content }}</think>"
    "{% endif %}{{ m.content }}<|e|>\n{% endfor %}" + _PROMPT
)
# The prompt opens a thought that no turn has, as in DeepSeek-R1.
OPENS_A_THOUGHT = (
    _EACH + "{% if m.role == 'assistant' %}<|a|>{{ m.content.split('</think>')[-1] }}<|e|>{% else %}<|u|>"
    "{{ m.content }}{% endif %}{% endfor %}{% if add_generation_prompt %}<|a|><think>\n{% endif %}"
)
# Only the next turn stops one, as in GLM.
STOPS_BY_NEXT = (
    _EACH + "<|{{ m.role[0] }}|>\n{{ m.content }}{% for call in m.tool_calls %}{{ call.function.name }}{% endfor %}"
    "{% endfor %}{% if add_generation_prompt %}<|a|>\n{% endif %}"
)
# An answer starts with a space, and not after a token, as in Mistral.
IN_BRACKETS = (
    _EACH + "{% if m.role == 'assistant' %} {{ m.content }}{{ eos_token }}{% else %}[I] {{ m.content }} [/I]"
    "{% endif %}{% endfor %}"
)


def chat(*contents):
    """The user and the assistant in turns."""
    return [{"role": ("user", "assistant")[n % 2], "content": content} for n, content in enumerate(contents)]


def with_markers(definition, markers=MARKERS, **options):
    tokenizer = Tokenizer.from_str(json.dumps(definition))
    options = {"special": True, "normalized": False} | options
    tokenizer.add_tokens([AddedToken(marker, **options) for marker in markers])
    return json.loads(tokenizer.to_str())


class Chatty:
    """A stored tokenizer with a chat template."""

    def __init__(self, store, template, definition=None, completes=False, **named):
        config = {"eos_token": END, "chat_template": template} | named
        with store.draft() as folder:
            definition = definition or with_markers(styled("gpt2"))
            self.record = adopt(store, "key", write_folder(folder, definition, tokenizer_config=config), None)
        job = mock.Mock(Job, store=store, progress=mock.Mock())
        self.store, self.encoder = store, Encoder(store, self.record)
        self._shards = ChatShards(job, self.encoder, False, completes)

    def examples(self, *conversations):
        """For each conversation or list of messages, the ids and the mask of each example. `facts` are the shard's."""
        documents = [as_document(one if isinstance(one, dict) else {"messages": one}) for one in conversations]
        shard = self._shards.write(write_piece(self.store, [documents]))
        self.facts, arrays = shard["chat"], {name: np.load(self.store.path(f)) for name, f in shard["files"].items()}
        found, start = [[] for _ in conversations], 0
        for end, row, prompt in arrays["examples"].tolist():
            ids, mask = arrays["tokens"][start:end].tolist(), arrays["mask"][start:end].tolist()
            assert prompt == [*mask, True].index(True)
            found[row].append((ids, mask))
            start = end
        assert np.diff(arrays["index"]["end"], prepend=0).tolist() == [sum(len(i) for i, _ in one) for one in found]
        return found

    def shown(self, conversation):
        """Each example's text, with what is trained between « and »."""

        def show(ids, mask):
            runs = [(flag, [n for n, _ in run]) for flag, run in groupby(zip(ids, mask, strict=True), lambda p: p[1])]
            return "".join(("«{}»" if flag else "{}").format(self.encoder.decode(run)) for flag, run in runs)

        return [show(*example) for example in self.examples(conversation)[0]]


class Oracle:
    """It is told which texts stop a turn, and what the generation prompt has that no turn has."""

    def __init__(self, folder, stops, opened="", next_stops=None):
        from transformers import AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self._stops, self._opened, self._next_stops = stops, opened, next_stops

    def text(self, messages, tools=None, **options):
        from transformers.utils import chat_template_utils

        with mock.patch.object(chat_template_utils, "datetime", SimpleNamespace(now=lambda: datetime(2024, 7, 26))):
            return self.tokenizer.apply_chat_template(messages, tools, **{"tokenize": False} | options)

    def examples(self, messages, tools=None):
        texts = {} if messages[-1]["role"] == "assistant" else {self.text(messages, tools): []}
        for at in (at for at in range(len(messages) - 1, 0, -1) if messages[at]["role"] == "assistant"):
            prompt, text = (
                self.text(messages[:at], tools, add_generation_prompt=True),
                self.text(messages[: at + 1], tools),
            )
            prompt = prompt if text.startswith(prompt) else prompt.removesuffix(self._opened)
            assert text.startswith(prompt)
            if self._next_stops:
                text += self._next_stops["tool_calls" in messages[at]] * (at + 1 < len(messages))
            ends = [text.rfind(stop, len(prompt)) + len(stop) for stop in self._stops if stop in text[len(prompt) :]]
            end = ends[0] if ends else len(text)
            holder = next((other for other in reversed(texts) if other.startswith(text[:end])), text)
            texts.setdefault(holder, []).append((len(prompt), end))
        return [self._encoded(text, spans) for text, spans in reversed(texts.items()) if spans]

    def _encoded(self, text, spans):
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        added, mask = self.tokenizer.added_tokens_decoder, []
        for number, (start, end) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
            if number in added and (at := text.find(added[number].content, start, end)) >= 0:
                start, end = at, at + len(added[number].content)
            mask.append(any(start < last and first < end for first, last in spans))
        return encoded["input_ids"], mask
