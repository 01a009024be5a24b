import os
from types import SimpleNamespace

import pytest
import torch

from tokenonce.cli import doctor
from tokenonce.config.cluster import GpuQueue
from tokenonce.config.errors import UserError
from tokenonce.slurm.checks import check_build

pytestmark = pytest.mark.xdist_group("slurm")


def examine(slurm, folder, cluster, *arguments, config="{}", ok=True):
    with slurm.project(folder) as project:
        project.configure(config)
        project.write("site.yaml", cluster)
        command = ["doctor", "--configfile", "mine.yaml", "--cluster", "site.yaml", *arguments]
        return project.tokenonce(*command, ok=ok).output


def test_a_sound_cluster_file_passes_and_ranks_on_two_nodes_agree(slurm, tmp_path):
    output = examine(slurm, tmp_path, "extends: default\ngpu: {device: cpu, cpus: 1}", "--all-reduce")
    for check in ("store", "room", "cpu", "gpu", "torch", "all-reduce"):
        assert f"ok      {check}: " in output
    assert f"torch {torch.__version__}" in output and "2 ranks (CPU) summed" in output
    assert not (tmp_path / "store").exists()


def test_every_fault_is_named(slurm, tmp_path):
    (tmp_path / "file").touch()
    cluster = "download: {partition: cpu, runtime: 2d}\ncpu: {partition: cpus}\ngpu: {partition: gpu, python: pithon}"
    config = "{store: file/store, runs: {big: {model: {pretrained: a/b}, resources: {gpus_per_node: 9}}}}"
    output = examine(slurm, tmp_path, cluster, config=config, ok=False)
    failed = dict(line.removeprefix("FAILED  ").split(": ", 1) for line in output.splitlines() if "FAILED" in line)
    expected = {"store": "Not a directory", "download": "time limit", "cpu": "invalid partition", "torch": "pithon"}
    assert failed.keys() == {*expected, "run 'big'"}
    assert all(words in failed[check] for check, words in expected.items()), failed


@pytest.mark.parametrize(
    ("version", "cuda", "words"), [("2.13.0+cpu", None, "built for CPUs only"), ("2.4.1", "12.4", r"need torch 2\.11")]
)
def test_a_torch_that_cannot_do_the_job_is_refused(tmp_path, version, cuda, words):
    (tmp_path / "torch.py").write_text(f"__version__ = {version!r}\nclass version: cuda, hip = {cuda!r}, None")
    (tmp_path / "transformers.py").write_text("__version__ = '5.1.0'")
    with pytest.raises(UserError, match=words):
        check_build(GpuQueue(setup=(f"export PYTHONPATH={tmp_path}",)), needs_gpu=True)


def test_a_umask_that_locks_out_the_stores_group_is_refused(tmp_path):
    tmp_path.chmod(0o2775)
    before = os.umask(0o002)
    try:
        assert "writable" in doctor._check_permissions(tmp_path)
        os.umask(0o022)
        with pytest.raises(UserError, match="umask 002"):
            doctor._check_permissions(tmp_path)
    finally:
        os.umask(before)


def test_a_store_with_too_few_inodes_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_bavail=10**9, f_frsize=512, f_files=9, f_favail=3))
    with pytest.raises(UserError, match="512 GB and 3 inodes"):
        doctor._check_room(tmp_path)
