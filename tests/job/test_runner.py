import os
import signal

import pytest

from tokenonce.config.errors import UserError
from tokenonce.job.events import EventReader, events_path
from tokenonce.job.job import read_job
from tokenonce.job.pool import run_in_processes
from tokenonce.job.runner import run_job
from tokenonce.job.stages import STAGES
from tokenonce.plan.views import is_current, view_key
from tokenonce.store.files import write_json


@pytest.fixture
def job_file(tmp_path, store):
    job = {
        "subject": "source 'a'",
        "store": str(store.root),
        "ledger": "",
        "settings": {},
        "items": [],
        "force": False,
    }
    write_json(tmp_path / "job.json", job)
    return tmp_path / "job.json"


def test_a_file_that_went_while_the_job_was_queued_is_named(job_file, tmp_path):
    assert run_job(job_file, lambda job: (tmp_path / "moved.jsonl").stat()) == 1
    assert "moved.jsonl is gone" in EventReader(events_path(job_file)).read()[0]["error"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_worker_leads_to_memory():
    with pytest.raises(UserError, match="want of memory"):
        run_in_processes(lambda item: os.kill(os.getpid(), signal.SIGKILL), [{}, {}], 2)


def test_a_result_folder_that_lost_a_file_is_not_current(job_file, tmp_path, store):
    with store.draft() as draft:
        draft.write_text("weights")
        files = {"model.safetensors": store.keep(draft)}
    path, view = tmp_path / "model", {"writer": "run:model", "files": files, "factory": None}
    key = view_key(path, view)
    STAGES["publish"].load()(read_job(job_file))({"key": key, "path": str(path), "view": view})
    assert is_current(path, key, files)
    (tmp_path / "model/model.safetensors").unlink()
    assert not is_current(path, key, files)


def test_a_reader_takes_whole_events_only_and_each_once(tmp_path):
    path = tmp_path / "job.events"
    reader = EventReader(path)
    assert reader.read() == []
    path.write_bytes(b'{"notice": "one"}\n{"not\0\0\n{"notice": "tw')
    assert reader.read() == [{"notice": "one"}]
    with path.open("ab") as file:
        file.write(b'o"}\n')
    assert (reader.read(), reader.read()) == ([{"notice": "two"}], [])
