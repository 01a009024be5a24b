"""The ids from which a saved model answers a conversation, made as training made those of its examples."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tokenonce.config.errors import UserError
from tokenonce.data.chat.conversation import Message
from tokenonce.data.chat.exact import ExactIds
from tokenonce.data.chat.examples import Example
from tokenonce.data.chat.markers import Markers
from tokenonce.data.chat.sandbox import Renderer
from tokenonce.data.chat.stored import DEFAULT, template_in
from tokenonce.data.chat.template import ChatTemplate, Refusal


class Prompts:
    def __init__(self, folder: Path) -> None:
        if not (stored := template_in(folder / "tokenizer_config.json")):
            raise UserError(
                f"the tokenizer in {folder} has no chat template. Give it a `chat_template` in the config, or have "
                "the model continue a text with --plain."
            )
        definition = json.loads((folder / "tokenizer.json").read_bytes())
        self._renderer, self._markers = Renderer(), Markers(definition, stored["tokens"])
        self._ids = ExactIds(definition, self._markers)
        with self._renderer.within_bounds():
            self._template = ChatTemplate(self._renderer, stored["sources"][DEFAULT], stored["tokens"])

    def ids(self, messages: Sequence[Message]) -> list[int]:
        try:
            with self._renderer.within_bounds():
                text = self._template.render(self._markers.broken(list(messages)), None, prompt=True)
        except Refusal as reason:
            raise UserError(f"the chat template refuses this conversation: {reason}") from None
        ids: list[int] = np.frombuffer(self._ids.encode(Example(text, []))[0], np.uint32).tolist()
        return ids
