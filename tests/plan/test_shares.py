from hypothesis import given
from hypothesis import strategies as st

from tokenonce.plan.shares import ITEM_OVERHEAD_BYTES, job_count, share_out
from tokenonce.plan.steps import Step, Subject, Work


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=60), st.integers(1, 60))
def test_every_item_lands_in_one_batch_and_batches_are_even(sizes, count):
    sizes = {str(number): size for number, size in enumerate(sizes)}
    batches = share_out(sizes, min(count, len(sizes)))
    assert all(batches) and sorted(key for batch in batches for key in batch) == sorted(sizes)
    loads = [sum(sizes[key] + ITEM_OVERHEAD_BYTES for key in batch) for batch in batches]
    assert max(loads) - min(loads) <= max(sizes.values()) + ITEM_OVERHEAD_BYTES


def test_small_pieces_share_a_slurm_job_and_no_job_outgrows_its_time():
    def jobs(pieces, size):
        keys = list(map(str, range(pieces)))
        work = Work(
            Step("pretokenize", Subject("source", "s")), items=dict.fromkeys(keys), sizes=dict.fromkeys(keys, size)
        )
        return job_count(work, on_slurm=True, slots=100, cores_per_job=1)

    assert [jobs(500, 1000), jobs(40, 256 * 10**6), jobs(400, 256 * 10**6)] == [1, 40, 100]
    assert jobs(10_000, 256 * 10**6) == 1281  # 2 GB each; Snakemake feeds them to Slurm 100 at a time
