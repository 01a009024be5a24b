"""One writer for a run's folder, among people and hosts, with no `flock`.

A claim is a numbered file, `.claim-ROLE-N`, whose mtime its holder keeps fresh. The highest number counts. Taking
over means creating the next number, which only one process can do. The highest file is never deleted, so a number
never counts twice.

The process that writes checkpoints is the "writer", so its claim lasts as long as its job, whatever becomes of the
coordinator. A "supervisor" claim beside it makes other people wait on a login node, and not on a GPU. A job in the
queue has no process to beat for it, so `.claim-job` gives its name, and counts while `squeue` lists that name.
"""

import getpass
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

from tokenonce.files import FORMAT_VERSION, check_version, read_json, write_json
from tokenonce.keys import Json

Role = Literal["writer", "supervisor"]

HEARTBEAT_SECONDS = 10.0
STALE_SECONDS = 120.0  # covers a slow file server, and clocks that differ
POLL_SECONDS = 1.0


@contextmanager
def claimed(folder: Path, role: Role = "writer") -> Iterator[None]:
    """Wait until no one else holds `folder`, and hold it. Whoever held it before may have finished the work."""
    while not (path := _take(folder, role)):
        wait_until_free(folder, role)
    released = threading.Event()
    heart = threading.Thread(target=_beat, args=(path, role, released), daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        _release(path)


def is_claimed(folder: Path) -> bool:
    return any(is_held(folder, role) for role in get_args(Role)) or queued_job(folder) is not None


def is_held(folder: Path, role: Role) -> bool:
    return _holder(_newest(folder, role)) is not None


def wait_until_free(folder: Path, role: Role = "writer") -> None:
    told = False
    while (holder := _holder(_newest(folder, role))) is not None:
        if holder and not told:
            job = f", Slurm job {holder['job']}" if holder["job"] else ""
            who = f"{holder['user']} on {holder['host']} (process {holder['pid']}{job})"
            print(f"tokenonce: waiting for {who}, who is making the same run in {folder}", file=sys.stderr, flush=True)
            told = True
        time.sleep(POLL_SECONDS)


def claim_for_job(folder: Path, name: str) -> None:
    write_json(folder / ".claim-job", {"name": name})


def queued_job(folder: Path) -> str | None:
    """The name of the Slurm job that has a claim, unless Slurm says that it is over."""
    try:
        name = str(read_json(folder / ".claim-job")["name"])
        listed = subprocess.run(["squeue", "--all", "--noheader", f"--name={name}"], capture_output=True)
    except FileNotFoundError:  # no claim, or no Slurm here
        return None
    return name if listed.returncode or listed.stdout.strip() else None


def release_job(folder: Path, job: str) -> None:
    """End the writer's claim of a Slurm job that is known to be over, without waiting for it to go stale."""
    path = _newest(folder, "writer")
    if path and (_holder(path) or {}).get("job") == job:
        _release(path)


def _take(folder: Path, role: Role) -> Path | None:
    folder.mkdir(parents=True, exist_ok=True)
    last = _newest(folder, role)
    if _holder(last) is not None:
        return None
    path = folder / f".claim-{role}-{_number(last) + 1 if last else 1}"
    try:
        with path.open("x", encoding="utf-8") as file:
            json.dump(_this_process(), file)
    except FileExistsError:
        return None
    *earlier, newest = _claims(folder, role)
    for old in earlier:
        with suppress(OSError):
            old.unlink()
    return path if newest == path else None  # others may have come and gone since `last` was read


def _beat(path: Path, role: Role, released: threading.Event) -> None:
    while not released.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):  # a file server may be away for a moment
            if _newest(path.parent, role) not in (path, None):
                message = f"another process took over {path.parent} while this one was suspended. Run again."
                print(f"tokenonce: {message}", file=sys.stderr, flush=True)
                os._exit(1)  # at once: one more write could damage the other's work
            os.utime(path)


def _release(path: Path) -> None:
    with suppress(OSError):
        os.utime(path, (0, 0))


def _claims(folder: Path, role: Role) -> list[Path]:
    return sorted(folder.glob(f".claim-{role}-*"), key=_number)


def _newest(folder: Path, role: Role) -> Path | None:
    return next(reversed(_claims(folder, role)), None)


def _number(path: Path) -> int:
    return int(path.name.rpartition("-")[2])


def _holder(path: Path | None) -> Json | None:
    """Who holds a claim: None if no one does, and empty while that is not known."""
    if path is None:
        return None
    try:
        with path.open("rb") as file:  # opening makes NFS fetch the true mtime
            if time.time() - os.fstat(file.fileno()).st_mtime > STALE_SECONDS:
                return None
            holder = check_version(json.load(file), path)
    except (FileNotFoundError, ValueError):  # just replaced, or not yet written
        return {}
    return None if _is_dead(holder) else holder


def _is_dead(holder: Json) -> bool:
    me = _this_process()
    if holder["job"] and holder["job"] == me["job"] and holder["restarts"] < me["restarts"]:
        return True  # this very job, before Slurm requeued it
    if (holder["host"], holder["namespace"]) != (me["host"], me["namespace"]):
        return False
    try:
        os.kill(holder["pid"], 0)
        return Path(f"/proc/{holder['pid']}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError as error:  # or else it is another person's, or there is no /proc
        return isinstance(error, ProcessLookupError)


def _this_process() -> Json:
    user, namespace = f"user {os.getuid()}", None
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")  # a container may share the host's name, but not its pids
    return {
        "version": FORMAT_VERSION,
        "user": user,
        "host": socket.gethostname(),
        "namespace": namespace,
        "pid": os.getpid(),
        "job": os.environ.get("SLURM_JOB_ID"),
        "restarts": int(os.environ.get("SLURM_RESTART_COUNT", 0)),
    }
