"""The planner's rounds and the real worker on made-up keys, with limits so low that every path is taken."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenonce.config.cluster import Cluster
from tokenonce.config.config import Config
from tokenonce.config.errors import UserError
from tokenonce.data.arrays import ArrayWriter, map_array
from tokenonce.data.words import scramble
from tokenonce.job.events import EventReader, events_path
from tokenonce.job.job import Job
from tokenonce.plan.data import duplicates
from tokenonce.plan.planner import Planner
from tokenonce.plan.steps import Step, Subject
from tokenonce.stages.dedup import buckets, links, worker
from tokenonce.store import Store
from tokenonce.store.ledger import Ledger

STEP = Step("dedup", Subject("dataset", "main"))
INDEX = np.dtype([("hash", "<u8"), ("hash_low", "<u8")])


class Killed(BaseException):
    pass


class Search:
    """For duplicates among shards, each of which is whether it is held out, and the keys of each of its documents."""

    def __init__(self, folder, shards, exact=False):
        self.store, self.path, self.bands = Store(folder / "store"), folder / "job.json", None if exact else 2
        self.shards = [
            {"held_out": held_out, "documents": len(keys), "file": self.stored(keys)} for held_out, keys in shards
        ]

    def stored(self, keys):
        values = np.array(keys, np.uint64).ravel()
        values = scramble(values) if self.bands else values.view(INDEX)
        with ArrayWriter(self.store, values.dtype) as out:
            out.append(values)
            return out.keep()

    def next_job(self):
        plan = self.plan = Planner(Config(), Cluster(), self.store, Ledger())
        duplicates.want_duplicates(plan, STEP, "result", self.shards, self.bands)
        work = plan.work[STEP]
        return Job(self.path, "main", self.store, Ledger(), work.settings, list(work.items.values()), False, 1)

    def run(self, job):
        for item in job.items:
            job.progress.begin(item["key"])
            worker.open_worker(job)(item)

    def until_join(self):
        while (job := self.next_job()).items[0]["does"] != "join":
            self.run(job)
        return job

    def finish(self):
        self.run(self.until_join())
        return self.found()

    def found(self):
        assert not [*self.store.root.glob("partial/*"), *self.store.root.glob("tmp/*")]
        return self.array("excluded")

    def array(self, name):
        return map_array(self.store.path(self.store.finished("duplicates", "result")["files"][name])).tolist()

    def survivors(self):
        """For each copy, and the most links that it takes to reach one."""
        copy_of = dict(zip(self.array("excluded"), self.array("copy_of"), strict=True))
        reached, links = copy_of, 1
        while not copy_of.keys().isdisjoint(reached.values()):
            reached, links = {copy: copy_of.get(other, other) for copy, other in reached.items()}, links + 1
        return reached, links

    def parts(self, pattern):
        return sorted(self.store.root.glob(f"partial/*/{pattern}"))

    def saved(self):
        return sum("saved" in event for event in EventReader(events_path(self.path)).read())


def oracle(shards, exact=False):
    return sorted(survivors(shards, exact))


def survivors(shards, exact=False):
    documents = [(not held_out, keys) for held_out, documents in shards for keys in documents]
    holders, seen, copies = {}, set(), {}
    keys_of = [[keys] if exact else keys for _, keys in documents]
    for number, keys in enumerate(keys_of):
        for key in keys:
            holders.setdefault(key, []).append(number)
    for survivor in sorted(range(len(documents)), key=lambda number: documents[number][0]):
        cluster = [] if survivor in seen else [survivor]
        seen.add(survivor)
        for member in cluster:
            reached = {other for key in keys_of[member] for other in holders.pop(key, ())} - seen
            seen |= reached
            cluster += reached
        copies |= dict.fromkeys(cluster[1:], survivor)
    return copies


def tangle(documents, seed=0):
    """Shards whose documents make clusters of all sizes."""
    draw = random.Random(seed).randrange
    return [(n == 1, [(draw(2 * documents), draw(2 * documents)) for _ in range(documents // 4)]) for n in range(4)]


@pytest.fixture
def limit(monkeypatch):
    def set_limits(batch=64, deal=100, block=40):
        for module, name, value in [
            (worker, "MOST_BATCH_ROWS", batch),
            (buckets, "STRETCH_ROWS", batch // 4),
            (links, "MOST_BUCKETS", 4),
            (duplicates, "BUCKETS", 8),
            (duplicates, "DEAL_KEYS", deal),
            (duplicates, "LEAST_BLOCK_NODES", block),
        ]:
            monkeypatch.setattr(module, name, value)

    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    set_limits()
    return set_limits


@pytest.fixture
def dying(monkeypatch):
    """Gives a context in which a job is killed as it starts to write a further part, after this many."""

    def after(parts):
        written = count()

        def write(*arguments):
            if next(written) == parts:
                raise Killed
            buckets.write_buckets(*arguments)

        monkeypatch.setattr("tokenonce.stages.dedup.parts.write_buckets", write)
        return pytest.raises(Killed)

    return after


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.booleans(), st.lists(st.tuples(*[st.integers(0, 30)] * 2), max_size=12)), max_size=5),
    st.booleans(),
    st.sampled_from([8, 1000]),
    st.sampled_from([10, 1000]),
    st.sampled_from([1, 7, 1000]),
)
def test_the_first_of_each_cluster_stays_and_a_held_out_one_before_all(
    limit, tmp_path_factory, shards, exact, batch, deal, block
):
    limit(batch, deal, block)
    shards = [(held_out, [(a % 4, b % 4) if exact else (a, b) for a, b in keys]) for held_out, keys in shards]
    search = Search(tmp_path_factory.mktemp("search"), shards, exact)
    assert search.finish() == oracle(shards, exact)
    assert search.survivors()[0] == survivors(shards, exact)


@pytest.mark.parametrize("block", [1, 10**6])
@pytest.mark.parametrize("shape", ["chain", "rising chain", "falling chain", "one key", "late hub", "tangle"])
def test_long_chains_and_huge_clusters(limit, tmp_path, shape, block):
    limit(batch=2000, deal=8000, block=block)
    size = 12_000
    keys = {
        "chain": [(n, n + 1) for n in random.Random(0).sample(range(size), size)],
        "rising chain": [(n, n + 1) for n in range(size)],
        "falling chain": [(n, n + 1) for n in [*range(0, size, 2), *range(size - 1, 0, -2)]],
        "one key": [(0, n + 1) for n in range(size)],
        "late hub": [(n % (size // 2) + 1, size + n if n < size // 2 else 0) for n in range(size)],
        "tangle": [keys for _, shard in tangle(size) for keys in shard],
    }[shape]
    shards = [(False, keys[start : start + 3000]) for start in range(0, size, 3000)]
    wanted = oracle(shards) if shape == "tangle" else list(range(1, size))
    search = Search(tmp_path, shards)
    assert search.finish() == wanted
    reached, links = search.survivors()
    assert reached == survivors(shards) and links <= (1 if block > size else duplicates.BUCKETS)


def test_a_key_that_all_share_is_compared_a_batch_at_a_time(limit, tmp_path, monkeypatch):
    sizes, match = [], links._match
    monkeypatch.setattr(links, "_match", lambda keys: sizes.append(len(keys)) or match(keys))
    assert len(Search(tmp_path, [(False, [(1, 1)] * 2000)]).finish()) == 1999
    assert max(sizes) <= worker.MOST_BATCH_ROWS


def test_reads_grow_as_the_keys_do_but_for_a_further_pass_now_and_then(limit, tmp_path, monkeypatch):
    limit(batch=1024, deal=2000, block=1)
    reads, checked = Counter(), buckets.Buckets._checked
    monkeypatch.setattr(buckets.Buckets, "_checked", lambda *given: reads.update([documents]) or checked(*given))
    for documents in (4000, 40_000):
        Search(tmp_path / str(documents), tangle(documents)).finish()
    assert reads[40_000] < 15 * reads[4000]


@pytest.mark.parametrize("deal", [100, 1000])
def test_jobs_that_each_store_one_part_finish_and_make_none_twice(limit, tmp_path, dying, deal):
    limit(deal=deal)
    search, parts = Search(tmp_path, tangle(200)), (4 + 8 if deal == 100 else 1) + 5
    while search.saved() < parts - 1:
        dying(1)
        with suppress(Killed):
            search.run(search.next_job())
    assert search.finish() == oracle(tangle(200))
    assert search.saved() == parts


@pytest.mark.parametrize("lost", ["keys.*", "links.*", "joined.*"])
def test_a_purge_may_take_any_part_though_the_next_job_has_other_memory(limit, tmp_path, dying, lost):
    """The last block alone connects nodes of the others, by links that depend on the size of a batch."""
    reached = random.Random(0).sample([*range(200), *range(2400, 2600)], 400)
    hubs = [(10_000 + at // 4, number) for at, number in enumerate(reached)]
    shards = [(False, [(number, number) for number in range(2800)]), (False, hubs)]
    search = Search(tmp_path, shards)
    limit(batch=1000)
    job = search.until_join()
    with dying(7):
        search.run(job)
    max(search.parts(lost), key=lambda path: path.stat().st_size).unlink()
    limit(batch=16)
    assert search.finish() == oracle(shards)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: b"\xff" + data[1:]])
def test_a_damaged_part_is_named_and_made_anew(limit, tmp_path, damage):
    search = Search(tmp_path, tangle(200))
    search.until_join()
    (part,) = search.parts("links.3")
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(UserError, match=r"links\.3 was damaged"):
        search.finish()
    assert search.finish() == oracle(tangle(200))


def test_gc_is_told_of_the_parts_that_wanted_work_goes_on_from(limit, tmp_path):
    search = Search(tmp_path, tangle(200))
    search.until_join()
    assert set(search.plan.used) == {("partial", part.parent.name) for part in search.parts("*")} != set()


def test_a_job_whose_parts_another_has_finished_with_ends_well(limit, tmp_path):
    search = Search(tmp_path, tangle(200))
    search.run(search.next_job())
    match = search.next_job()
    join = search.until_join()
    search.run(join)
    for late in (match, join):
        search.run(late)
    assert search.found() == oracle(tangle(200))


def test_a_forced_job_takes_over_the_parts_of_its_own_command_only(limit, tmp_path, dying):
    search = Search(tmp_path, tangle(200))
    job = search.until_join()
    with dying(3):
        search.run(job)
    before, forced = search.saved(), replace(job, force=True)
    with dying(2):
        search.run(forced)
    search.run(forced)
    assert search.saved() - before == 5
    assert search.found() == oracle(tangle(200))


def test_a_job_with_less_memory_takes_smaller_batches(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(worker, "Parts", lambda job, folder, batch_rows: sizes.append(batch_rows))
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    for megabytes in (100, 2000, 4000):
        monkeypatch.setenv("SLURM_MEM_PER_NODE", str(megabytes))
        worker.open_worker(Search(tmp_path, []).next_job())
    assert worker.LEAST_BATCH_ROWS == sizes[0] < sizes[1] < sizes[2] < 10**9 / worker.MEMORY_PER_ROW
