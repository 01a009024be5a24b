import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import CHECKOUT

from tokenonce.config.cluster import GpuQueue, Queue
from tokenonce.config.errors import UserError
from tokenonce.config.load import load
from tokenonce.slurm.request import job_script, python_script, resources, sbatch_options

SITES = sorted(path.stem for path in (CHECKOUT / "config/clusters").glob("*.yaml") if path.stem != "default")
BARE_PYTHON = f"{shlex.quote(sys.executable)} -S"  # with no site-packages, like a site's own


def bash(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, cwd="/")


def test_only_what_is_set_is_asked_for():
    assert resources(Queue()) == {"runtime": 60}
    request = resources(GpuQueue(partition="p", memory=2**30, cpus=3, gpus_per_node=4, extra=("--a", "--b=1\n")))
    assert request["slurm_extra"] == "--a --b=1"
    expected = {"partition": "p", "time": "60", "mem": "1024", "cpus-per-task": "3", "nodes": "1"}
    assert sbatch_options(request) == expected | {"ntasks-per-node": "4", "gres": "gpu:4"}
    assert sbatch_options(resources(GpuQueue(gpus_per_node=0))) == {"time": "60", "nodes": "1", "ntasks-per-node": "1"}


@settings(max_examples=15)
@given(st.lists(st.text("a \n'\"$`;*\\{}é"), max_size=3))
def test_arguments_stay_text_under_a_wrapper(arguments):
    program = ["-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    done = bash(python_script(Queue(wrap="env", python=BARE_PYTHON), [*program, *arguments]))
    assert json.loads(done.stdout) == arguments


def test_a_sites_python_gets_our_package_and_no_other():
    queue = Queue(
        setup=("PYTHON_FLAGS=-S",), wrap="env -i PYTHONPATH=/of/the/image", python=f"{BARE_PYTHON} $PYTHON_FLAGS"
    )
    assert bash(job_script(queue, ["--version"])).stdout.startswith(b"tokenonce ")
    first, second = bash(
        python_script(queue, ["-c", "import sys; print(*sys.path[1:3], sep='\\n')"])
    ).stdout.splitlines()
    assert [path.name for path in Path(first.decode()).iterdir()] == ["tokenonce"]
    assert second == b"/of/the/image"


def test_a_failed_setup_line_stops_the_job():
    done = bash(python_script(Queue(setup=("false || true", "ls /no/such", "echo later")), ["-c", "print(1)"]))
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"setup line that failed: ls /no/such" in done.stderr


@pytest.mark.parametrize("site", SITES)
def test_site_files_load_and_say_that_they_are_unconfirmed(site, monkeypatch):
    for name in ("SCRATCH", "IDRPROJ", "LUMI_PROJECT", "LEONARDO_CPU_ACCOUNT", "LEONARDO_GPU_ACCOUNT"):
        monkeypatch.setenv(name, "mine")
    config, cluster = load([], {"cluster": site})
    assert "mine" in config.store and "mine" in cluster.cpu.account and "mine" in cluster.gpu.account
    assert "to be confirmed on site" in (CHECKOUT / f"config/clusters/{site}.yaml").read_text()
    subprocess.run(["bash", "-n"], input=job_script(cluster.gpu, []), text=True, check=True)
    if site.startswith("jean-zay"):
        assert not any(queue.memory for queue in (cluster.download, cluster.cpu, cluster.gpu))


def test_extra_may_not_hold_what_has_a_setting(tmp_path):
    (tmp_path / "site.yaml").write_text("cpu:\n  extra: --exclusive --mem=4G")
    with pytest.raises(UserError, match=r"cpu\.extra: cannot hold --mem: use the setting `memory`"):
        load([], {"cluster": str(tmp_path / "site.yaml")})
