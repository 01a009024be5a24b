"""What a run leaves in the store on its way: states that other runs start from, and snapshots of its model."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from tokenonce.config.base import Json
from tokenonce.job.job import Job
from tokenonce.model.lazy import ALL
from tokenonce.model.lora import count_parameters
from tokenonce.model.origin import Origin
from tokenonce.model.parts import collected
from tokenonce.model.ranks import Ranks
from tokenonce.model.save import keep_adapted, keep_weights
from tokenonce.model.scorer import Scorer
from tokenonce.model.stops import add_stops
from tokenonce.stages.train.checkpoint import Found
from tokenonce.stages.train.item import Item, course_of
from tokenonce.stages.train.start import LOG
from tokenonce.store import Store
from tokenonce.store.records import Files, StoredFile


@dataclass
class Keeper:
    store: Store
    ranks: Ranks
    origin: Origin
    stops: list[int]  # the ids at which the model is to end an answer, if it is trained on conversations
    states: dict[int, str]  # the keys of those that the store lacks, by step
    snapshots: dict[int, str]

    def keep_state(self, found: Found, log: Path) -> None:
        """A checkpoint's files become the state's, with no copy where the file system allows. Only rank 0 asks."""
        if key := self.states.get(found.state["step"]):
            files = {LOG: keep_copy(self.store, log)}
            for number, (path, sha256) in enumerate(found.files.items()):
                with self.store.draft() as draft:
                    try:
                        os.link(path, draft)
                    except OSError:
                        shutil.copyfile(path, draft)
                    files[f"{number}.safetensors"] = self.store.keep(draft, ".safetensors", sha256)
            self.store.commit("state", key, files, state=found.state)

    def keep_snapshot(self, scorer: Scorer, step: int, tokens: int) -> None:
        """All ranks must ask."""
        if key := self.snapshots.get(step):
            files, facts = self.keep_model(scorer)
            if self.ranks.leads:
                self.store.commit("run", key, files, **facts, steps=step, tokens=tokens)

    def keep_model(self, scorer: Scorer) -> tuple[Files, Json]:
        """The model's files, and what its record says of it. All ranks must ask, and rank 0 gets the answer."""
        state, facts = scorer.model.state_dict(keep_vars=True), {"parameters": count_parameters(scorer.model)}
        if "lora" not in self.origin:
            add_stops(scorer.model, self.stops)
            lazy: dict[str, Tensor] = {name: collected(state[name].detach(), self.ranks) for name in state}
            return keep_weights(self.store, scorer, lazy, self.ranks), facts
        trained = {name: collected(state[name], self.ranks).read(ALL) for name in state if state[name].requires_grad}
        if not self.ranks.leads:
            return {}, facts
        files, config = keep_adapted(self.store, self.origin, trained, self.stops)
        return files, {**facts, "adapter": config}


def open_keeper(job: Job, item: Item, ranks: Ranks) -> Keeper:
    """All ranks must ask. Other projects' wishes count too, since they may be waiting for this job."""
    store, course, lacking = job.store, course_of(item), (dict[int, str](), dict[int, str]())
    if course and ranks.leads:
        wished_states, wished_snapshots = course.wishes(store)
        states = {step: course.state_key(step) for step in {*item["states"], *wished_states}}
        snapshots = {step: course.snapshot_key(step) for step in {*item["snapshots"], *wished_snapshots}}
        lacking = (
            {step: key for step, key in states.items() if not job.may_skip("state", key)},
            {step: key for step, key in snapshots.items() if not job.may_skip("run", key)},
        )
    stops = [item["tokenizer"]["eos_id"], *item["stops"]] if item.get("stops") else []
    return Keeper(store, ranks, item["model"], stops, *ranks.gather(lacking)[0])


def keep_copy(store: Store, log: Path) -> StoredFile:
    with store.draft() as draft:
        shutil.copyfile(log, draft)
        return store.keep(draft, ".jsonl")
