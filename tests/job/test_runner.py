import os
import signal

import pytest

from tokenonce.config.errors import UserError
from tokenonce.job.job import read_job
from tokenonce.job.pool import run_in_processes
from tokenonce.job.runner import run_job
from tokenonce.plan.views import is_current, view_item
from tokenonce.stages.publish import worker as job
from tokenonce.store.files import write_json


@pytest.fixture
def task_file(tmp_path, store):
    task = {
        "subject": "source 'a'",
        "store": str(store.root),
        "ledger": "",
        "settings": {},
        "items": [],
        "force": False,
    }
    write_json(tmp_path / "task.json", task)
    return tmp_path / "task.json"


def test_a_file_that_went_while_the_job_was_queued_is_named(task_file, tmp_path):
    assert run_job(task_file, lambda task: (tmp_path / "moved.jsonl").stat()) == 1
    assert "moved.jsonl is gone" in task_file.with_suffix(".error").read_text()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_worker_leads_to_memory():
    with pytest.raises(UserError, match="want of memory"):
        run_in_processes(lambda item: os.kill(os.getpid(), signal.SIGKILL), [{}, {}], 2)


def test_a_result_folder_that_lost_a_file_is_not_current(task_file, tmp_path, store):
    with store.draft() as draft:
        draft.write_text("weights")
        files = {"model.safetensors": store.keep(draft)}
    item = view_item(tmp_path / "model", {"writer": "run:model", "files": files, "factory": None})
    job.run(read_job(task_file), item)
    assert is_current(item)
    (tmp_path / "model/model.safetensors").unlink()
    assert not is_current(item)
