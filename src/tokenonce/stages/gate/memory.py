"""Whether training fits in the GPUs' memory, and if not, which settings would make it fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tokenonce.config.errors import UserError, readable_size
from tokenonce.config.training import Execution, Training
from tokenonce.model.memory.fit import USABLE_SHARE, Fit, Peak, largest_fit, peak, usual_limit
from tokenonce.model.memory.hardware import Division, Hardware, describe_gpu, divide
from tokenonce.model.memory.machine import gpus_per_node, has_bf16, precision_on
from tokenonce.model.memory.needs import training_needs
from tokenonce.model.scorer import Scorer
from tokenonce.store.records import Moment, TrainingCost, TrainingNeeds

COMPILED_SHARE = 0.5  # of the activations that a compiled model keeps at the least, since it fuses operations
MOST_NODES = 1024


@dataclass(frozen=True)
class Outlook:
    needs: TrainingNeeds
    division: Division
    fit: Fit
    peak: Peak
    fits: bool | None  # None where the memory is not known


@dataclass
class Forecast:
    """A run's memory under its own `execution`, and under others."""

    # Of `train`, those that count.
    SETTINGS = ("sequence_length", "batch_size", "precision", "optimizer", "packing", "mask_probability", "z_loss")

    outline: Scorer
    training: Training
    hardware: Hardware
    _needs: dict[tuple[Execution, bool], TrainingNeeds] = field(default_factory=dict)

    @property
    def precision(self) -> str:
        return precision_on(self.hardware, self.training)

    def outlook(self, execution: Execution, nodes: int | None = None) -> Outlook:
        batch_size, memory = self.training.batch_size, self.hardware["memory"]
        division = self._division(execution, nodes)
        needs = self._needs_of(execution, division.shards > 1)
        most = usual_limit(needs, self.training.sequence_length, memory is not None)
        fit = largest_fit(needs, division, batch_size, execution.micro_batch_size, memory, most)
        found = peak(needs, division, batch_size, fit)
        least = found.state + found.activations * (COMPILED_SHARE if execution.compile else 1)
        return Outlook(needs, division, fit, found, least <= memory if memory else None)

    def refusal(self, execution: Execution) -> str | None:
        if self.precision == "bf16" and not has_bf16(self.hardware):
            return f"the {self.hardware['model']} has no bf16. Set `precision` to fp16 or auto."
        outlook = self.outlook(execution)
        if outlook.fits is not False:
            return None
        rows, (state, activations) = outlook.fit.micro_batch_size, map(readable_size, outlook.peak)
        return (
            f"training needs about {readable_size(outlook.peak.total)}, and does not fit in "
            f"{describe_gpu(self.hardware)}: {state} for weights, gradients and optimizer, and {activations} for a "
            f"micro-batch of {rows:,}. {self._cure(execution)}"
        )

    def _cure(self, execution: Execution) -> str:
        ranks, free = self.outlook(execution).division.ranks, replace(execution, micro_batch_size=None)
        if execution.micro_batch_size and (outlook := self._if_roomy(free)):
            return f"It fits with `micro_batch_size: {outlook.fit.micro_batch_size}`, or without that setting."
        changes = {"`sharding: fsdp`": replace(free, sharding="fsdp", shard_size=None)} if ranks > 1 else {}
        changes["`activation_checkpointing: true`"] = replace(free, activation_checkpointing=1)
        changes = {words: changed for words, changed in changes.items() if changed != free}
        unset = ", and no `micro_batch_size`" if execution.micro_batch_size else ""
        if enough := [words for words, changed in changes.items() if self._if_roomy(changed)]:
            return f"It fits with {' or with '.join(enough)} under `execution`{unset}."
        thrifty = replace(free, sharding="fsdp", shard_size=None, activation_checkpointing=1)
        for nodes in self._node_counts():
            if self._if_roomy(thrifty, nodes):
                plain = replace(thrifty, activation_checkpointing=free.activation_checkpointing)
                return (
                    self._on_nodes(nodes, execution, plain if self._if_roomy(plain, nodes) else thrifty) + f"{unset}."
                )
        return "No `execution` makes it fit: shorten `sequence_length`, or choose a smaller model or larger GPUs."

    def _on_nodes(self, nodes: int, before: Execution, after: Execution) -> str:
        gpus = nodes * gpus_per_node(self.hardware)
        settings = {
            f"`resources.nodes: {nodes}` ({gpus:,} GPUs in all)": nodes != self.hardware["nodes"],
            "`execution.sharding: fsdp`": before.sharding != "fsdp",
            "`execution.activation_checkpointing: true`": before.activation_checkpointing
            != after.activation_checkpointing,
            f"a `batch_size` of at least {gpus:,}": self.training.batch_size < gpus,
        }
        return f"It fits with {' and '.join(words for words, needed in settings.items() if needed)}"

    def _node_counts(self) -> Iterator[int]:
        nodes = self.hardware["nodes"]
        while nodes <= MOST_NODES:
            yield nodes
            nodes += max(1, nodes // 8)

    def _if_roomy(self, execution: Execution, nodes: int | None = None) -> Outlook | None:
        room = USABLE_SHARE * (self.hardware["memory"] or 0)
        known = next(iter(self._needs.values()))  # any will do for the state, and tracing takes seconds
        if peak(known, self._division(execution, nodes), self.training.batch_size, Fit(1, False)).state > room:
            return None
        try:
            outlook = self.outlook(execution, nodes)
        except UserError:  # the model does not offer this setting
            return None
        return outlook if outlook.peak.total <= room else None

    def _division(self, execution: Execution, nodes: int | None) -> Division:
        per_node = gpus_per_node(self.hardware)
        return divide(execution, (nodes or self.hardware["nodes"]) * per_node, per_node)

    def _needs_of(self, execution: Execution, is_sharded: bool) -> TrainingNeeds:
        traced = Execution.restore(execution.keyed("activation_checkpointing", "attention", "experts"))
        if (traced, is_sharded) not in self._needs:
            needs = training_needs(self.outline, self.training, traced, self.hardware, is_sharded)
            self._needs[traced, is_sharded] = _for_pairs(needs) if self.outline.objective.compares else needs
        return self._needs[traced, is_sharded]


def _for_pairs(needs: TrainingNeeds) -> TrainingNeeds:
    """A micro-batch counts pairs, of two rows each."""
    moments: list[Moment] = [
        {**moment, "row": 2 * moment["row"], "chunked_row": 2 * moment["chunked_row"]} for moment in needs["moments"]
    ]
    return {**needs, "moments": moments, "chunk_rows": needs["chunk_rows"] / 2}


def check_training(outline: Scorer, training: Training, execution: Execution, hardware: Hardware) -> TrainingCost:
    forecast = Forecast(outline, training, hardware)
    if refusal := forecast.refusal(execution):
        raise UserError(refusal)
    outlook = forecast.outlook(execution)
    return {
        "needs": outlook.needs,
        "micro_batch_size": outlook.fit.micro_batch_size,
        "state_bytes": outlook.peak.state,
        "peak_bytes": outlook.peak.total,
    }
