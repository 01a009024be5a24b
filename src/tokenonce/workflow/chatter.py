"""Which of Snakemake's log records a person needs to see. All of them stay in its log file."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent

from tokenonce.workflow.places import JOBS_FOLDER, LOGS_FOLDER

INTERRUPTED = "Terminating processes"
_ALWAYS_SHOWN = ("Nothing to be done", INTERRUPTED, "Will exit after finishing")
_FINAL_ERRORS = ("Exiting because a job execution failed", "At least one job did not complete successfully")
_OUR_FILES = (f"{JOBS_FOLDER}/", f"{LOGS_FOLDER}/")
_NO_PROVENANCE = re.compile(r"Rules with missing metadata: (.*)")


class Chatter:
    """About our jobs, the monitor speaks in Snakemake's place. About the user's own, Snakemake speaks as ever."""

    def __init__(self, our_rules: Callable[[], set[str]]) -> None:
        self._our_rules = our_rules
        self._users_job_failed = False
        self._warned: set[str] = set()

    def is_for_people(self, record: Any, is_preview: bool) -> bool:
        event, message = getattr(record, "event", None), str(record.msg)
        if is_preview:  # our results have no provenance, since the store knows better
            rules = _NO_PROVENANCE.search(message)
            return not (rules and set(rules[1].split()) <= self._our_rules())
        if event == LogEvent.JOB_INFO:
            return record.rule_name not in self._our_rules() and bool(record.output or record.shellcmd)
        if event == LogEvent.SHELLCMD:  # it is shown only under -p
            return bool(record.shellcmd)
        if event == LogEvent.JOB_ERROR:
            self._users_job_failed |= record.rule_name not in self._our_rules()
            return record.rule_name not in self._our_rules()
        if self.ends_command(record) and any(words in message for words in _FINAL_ERRORS):
            return self._users_job_failed
        if any(folder in message for folder in _OUR_FILES):
            return self.ends_command(record)
        is_snakemakes = any(part.startswith("snakemake") for part in Path(record.pathname).parts[-4:-1])
        if is_snakemakes and record.levelno == logging.WARNING:  # the Slurm plugin repeats its warnings for each job
            if record.getMessage() in self._warned:
                return False
            self._warned.add(record.getMessage())
        return record.levelno >= logging.WARNING or message.startswith(_ALWAYS_SHOWN) or not is_snakemakes

    @staticmethod
    def ends_command(record: Any) -> bool:
        """An error that is about no single job, which a retry might yet mend."""
        return record.levelno >= logging.ERROR and not str(record.msg).startswith("RuleException")
