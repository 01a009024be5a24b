"""A transformers model that classifies documents, given their ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from tokenonce.config.errors import UserError, some
from tokenonce.store import Store
from tokenonce.store.damage import checking
from tokenonce.store.records import Files

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

NO_TOKEN = -1  # a decoder classifies by its last token that is not padding, and so insists on an id for that


class Classifier:
    def __init__(self, store: Store, files: Files, device: torch.device, dtype: torch.dtype) -> None:
        with checking(store, files.values()):
            try:
                model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                    store.folder({"files": files}),
                    dtype=dtype,
                    use_safetensors=True,
                    trust_remote_code=False,
                    output_loading_info=True,
                )
            except ValueError as error:
                cause = str(error).partition("\n")[0]
                raise UserError(f"transformers cannot load the classifier: {cause} Use a `function` for it.") from None
        if missing := sorted(report["missing_keys"]):
            raise UserError(
                f"this model was not trained as a classifier, since it lacks {some(missing, 3)}. Name one that "
                "`AutoModelForSequenceClassification` loads whole."
            )
        self.model: Any = model.to(device).eval()
        self.config, self._device = self.model.config, device
        self.pad_id: int | None = self.config.get_text_config().pad_token_id
        if self.pad_id is None:
            self.config.pad_token_id = self.config.get_text_config().pad_token_id = NO_TOKEN

    @property
    def labels(self) -> list[str]:
        return [self.config.id2label[number] for number in range(self.config.num_labels)]

    @property
    def columns(self) -> int:
        """Each label's probability and, for a model with one label, then its logit."""
        return max(len(self.labels), 2)

    @torch.inference_mode()
    def scores(self, documents: Sequence[np.ndarray]) -> np.ndarray:
        """A row of `columns` for each document, from one pass."""
        lengths = np.array(list(map(len, documents)))
        real = np.arange(lengths.max()) < lengths[:, None]
        ids = np.full(real.shape, self.pad_id or 0, np.int64)
        ids[real] = np.concatenate(documents)
        inputs = {"input_ids": ids, "attention_mask": real.astype(np.int64)}
        logits = self.model(**{name: torch.from_numpy(rows).to(self._device) for name, rows in inputs.items()}).logits
        logits = logits.float()
        if len(self.labels) == 1:
            return torch.cat([logits.sigmoid(), logits], 1).cpu().numpy()
        each_alone = self.config.problem_type == "multi_label_classification"
        return (logits.sigmoid() if each_alone else logits.softmax(1)).cpu().numpy()
