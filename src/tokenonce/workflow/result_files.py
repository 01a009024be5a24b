"""The paths under the results folder that rules may ask for, and the result that each belongs to.

Only the config's own names match, so every other path there is free for the user's rules.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from tokenonce.config.config import Config
from tokenonce.config.errors import UserError, suggest
from tokenonce.plan.results import (
    PREPARED,
    REPORT,
    SUMMARY,
    Result,
    comparison_path,
    manifest_path,
    metrics_path,
    results_of,
)
from tokenonce.workflow.journal import JOURNAL
from tokenonce.workflow.places import one_of

_WITH_METRICS = ("", "/model/README.md", "/scores.csv", "/settings.json")


@dataclass
class ResultFiles:
    config: Config
    prepared_receipt: str  # stands for the one result that has no file

    def __post_init__(self) -> None:
        self.folder = os.path.normpath(self.config.results)
        self._prefix = "" if self.folder == "." else f"{self.folder}/"
        self.results = results_of(self.config)
        # Other paths that come with a result. Its files may be asked for too, if it is a folder.
        self._parts = {JOURNAL: REPORT} | {f"datasets/{name}": manifest_path(name) for name in self.config.datasets}
        for name, run in self.config.runs.items():
            samples = [*(f"/samples/{task}.jsonl" for task in run.evaluate), *["/samples"] * bool(run.evaluate)]
            self._parts |= {f"runs/{name}{part}": metrics_path(name) for part in (*_WITH_METRICS, *samples)}
            for tracker in ("tensorboard", "wandb"):
                if run.train and getattr(run.execution, tracker):
                    self._parts[f"runs/{name}/{tracker}"] = f"runs/{name}/log.jsonl"
        is_folder = re.compile(r"runs/.*/(model|adapter)|datasets/.*/export/.*|comparisons/.*").fullmatch
        steps = {f"runs/{name}/steps": metrics_path(name) for name, run in self.config.runs.items() if run.snapshots}
        self._folders = {path: path for path in self.results if is_folder(path)} | steps
        self._parts |= steps

    def file_of(self, path: str) -> str:
        return self.prepared_receipt if path == PREPARED else self._prefix + path

    def targets(self, rule: str) -> list[str]:
        """The inputs of the rule `all` or `prepare`."""
        paths = [*map(manifest_path, self.config.datasets), PREPARED]
        if rule == "all":
            paths += [*map(metrics_path, self.config.runs), SUMMARY, REPORT]
            paths += map(comparison_path, self.config.comparisons)
        return list(map(self.file_of, paths))

    def pattern(self, template: str) -> str:
        """A template under the results, with its wildcards held to the paths that this config has."""
        if template == "{part}":
            inside = [f"{re.escape(folder)}/.+" for folder in self._folders]
            constrained = f"{{part,{'|'.join([one_of(self._parts), *inside])}}}"
        else:
            matcher = re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(template)))
            found = [match for path in self.results if (match := matcher.fullmatch(path))]
            names = {name: one_of(dict.fromkeys(match[name] for match in found)) for name in matcher.groupindex}
            constrained = template.format_map({name: f"{{{name},{choices}}}" for name, choices in names.items()})
        return self._prefix.replace("{", "{{").replace("}", "}}") + constrained

    def result_at(self, path: str) -> Result:
        """The result that a path under the results is, or comes with."""
        holder = self._parts.get(path) or next(
            (of for f, of in self._folders.items() if path.startswith(f"{f}/")), path
        )
        if holder not in self.results:
            raise UserError(self.no_result(self.file_of(path)))
        return self.results[holder]

    def no_result(self, file: str) -> str:
        known = [self.file_of(path) for path in self.results if path != PREPARED]
        as_we_spell_it = self.file_of(os.path.relpath(file, self.folder))
        return f"{file} is not a result of this config; {suggest(as_we_spell_it, known)}"

    def check_exists(self, path: str, holder: Result) -> None:
        """Which files a result has is known only once it is written."""
        file, folder = self.file_of(path), self.file_of(holder.path)
        if path == JOURNAL and not os.path.exists(file):
            Path(file).touch()  # no job has run in this project
        if not os.path.exists(file):
            names = list(map(str, sorted(Path(folder).rglob("[!.]*"))))
            cure = suggest(file, names) if names else "only a run that is trained in this project writes it."
            if "/steps" in path and holder.path.endswith("metrics.json"):
                folder, cure = "the run", "it has only those of its `snapshots` that it was trained with."
            elif "/samples" in path and holder.path.endswith("metrics.json"):
                cure = "an earlier release made that score, and kept no answers. Score it again with `-R evaluate`."
            raise UserError(f"{folder} is made, but there is no {file}; {cure}")
