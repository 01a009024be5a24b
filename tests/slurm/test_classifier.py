"""A classifier's job on a real Slurm, whose nodes have no network."""

import pytest
from project import CHECKOUT
from scores_kit import ids_of, library_logits, save_classifier, scored_corpus, stored_scores

pytestmark = pytest.mark.xdist_group("slurm")

CLUSTER = """
download: {local: true}
cpu: {partition: cpu, cpus: 1, runtime: 10m}
gpu: {partition: gpu, gpus_per_node: 2, cpus: 1, runtime: 10m, device: cpu}
"""


def test_only_the_classifiers_passes_take_the_gpu_queue_and_two_ranks_share_them(slurm, tmp_path):
    with slurm.project(tmp_path) as project:
        config, records = scored_corpus(project)
        save_classifier(project.folder / "model")
        project.write("site.yaml", CLUSTER)
        project.configure(config)
        project.settle()
        config["sources"]["docs"]["scores"] = {"quality": {"classifier": "model", "label": "good"}}
        config["datasets"]["main"]["where"] = {"quality": {"top": "25%"}}
        project.configure(config | {"cluster": "site.yaml"})
        project.snakemake("prepare", "--profile", str(CHECKOUT / "profiles/slurm"))
        places = {job["JobName"].split("-")[0]: job["Partition"] for job in slurm.jobs(project)}
    assert places == {"tokenize_classifier": "cpu", "classify": "gpu", "assemble": "cpu"}
    assert {project.plan().store.record("classified", key)["ranks"] for key in project.made("classified")} == {2}
    expected = library_logits(project.folder / "model", [record["text"] for record in records], 48).softmax(1)[:, 1]
    assert stored_scores(project, "quality") == pytest.approx(expected.tolist(), abs=1e-5)
    assert project.documents() == ids_of(records[number] for number in sorted(expected.topk(30).indices.tolist()))
