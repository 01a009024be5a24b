"""`export`: a dataset's tokens in the files of other trainers."""

from dataclasses import dataclass
from typing import Annotated, Any

from tokenonce.config.base import Invalid, Parse, Section, setting
from tokenonce.config.errors import suggest
from tokenonce.config.units import Count, as_list

FORMATS = ("dolma", "megatron", "datatrove", "nanogpt", "huggingface")
_FORMAT_OF_TRAINER = {"olmo": "dolma", "nanotron": "datatrove", "hf": "huggingface", "datasets": "huggingface"}


@dataclass(frozen=True, kw_only=True)
class Export(Section):
    """The batch of the trainer that will read an export; this NAME is the format. If you give it, an export that would
    not fill one batch is refused.
    """

    sequence_length: Count | None = setting("The number of tokens in one of that trainer's sequences.", None)
    batch_size: Count | None = setting(
        "The number of sequences in one of its training steps, over all GPUs. Without it, 1.", None
    )

    def __post_init__(self) -> None:
        if self.batch_size and not self.sequence_length:
            raise Invalid("counts sequences, so it needs `sequence_length` too", "batch_size")


def _parse_exports(value: Any) -> Any:
    exports = {}
    for entry in as_list(value):
        for name, settings in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            known = str(name).lower()
            if known not in FORMATS:
                meant = suggest(_FORMAT_OF_TRAINER.get(known, known), FORMATS)
                raise Invalid(f"unknown format '{name}'; {meant}")
            if known in exports:
                raise Invalid(f"names {known} twice")
            exports[known] = settings
    return exports


Exports = Annotated[dict[str, Export], Parse(_parse_exports, "list or mapping")]
