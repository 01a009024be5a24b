"""The results that a config has, and how to ask for each."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tokenonce.config.config import Config
from tokenonce.config.lineage import lora_of
from tokenonce.plan import graph, report
from tokenonce.plan.comparisons import show_comparison
from tokenonce.plan.data.datasets import dataset
from tokenonce.plan.data.exports import export
from tokenonce.plan.data.manifests import show_manifest
from tokenonce.plan.data.scores import source_scores
from tokenonce.plan.data.sources import corpus
from tokenonce.plan.data.tasks import task_items
from tokenonce.plan.data.tokenizers import tokenizer
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs import views as runs
from tokenonce.plan.runs.checks import passes_checks
from tokenonce.plan.steps import Step, Subject

PREPARED = "prepared"  # the one result that has no file: all work that needs no GPU is done
SUMMARY, REPORT = "summary.csv", "report.html"


@dataclass(frozen=True, eq=False)
class Result:
    path: str  # under the results folder
    subject: Subject
    show: Callable[[Planner], bool]  # asks for the work that its own file lacks, and gives whether that is current
    steps: list[Step] = field(default_factory=list)  # those that it is written from
    after: list["Result"] = field(default_factory=list)  # the results that it sums up
    runs: dict[str, bool] = field(default_factory=dict)  # the runs that it needs, and whether it needs their scores

    def ask(self, plan: Planner) -> bool:
        current = [result.show(plan) for result in [*self.after, self]]
        return all(current)


def results_of(config: Config) -> dict[str, Result]:
    """By their paths."""
    found = {result.path: result for name in config.datasets for result in _of_dataset(config, name)}
    found[PREPARED] = _prepared(config, after=list(found.values()))
    found |= {result.path: result for name in config.runs for result in _of_run(config, name)}
    manifests = [found[manifest_path(name)] for name in config.datasets]
    metrics, scored = [found[metrics_path(name)] for name in config.runs], dict.fromkeys(config.runs, True)
    found |= {comparison_path(name): _of_comparison(config, name, found) for name in config.comparisons}
    summary = Result(SUMMARY, Subject("project", SUMMARY), report.show_summary, [], metrics, scored)
    page = Result(REPORT, Subject("project", REPORT), report.show_report, _unused(config), manifests + metrics, scored)
    return found | {SUMMARY: summary, REPORT: page}


def manifest_path(dataset_name: str) -> str:
    return f"datasets/{dataset_name}/manifest.json"


def metrics_path(run: str) -> str:
    return f"runs/{run}/metrics.json"


def comparison_path(name: str) -> str:
    return f"comparisons/{name}"


def prepare_everything(plan: Planner) -> bool:
    """Ask for all work that comes before the runs, and give whether it is done."""
    config = plan.config
    done = [
        *(corpus(plan, name).complete for name in config.sources),
        *(source_scores(plan, name) is not None for name in config.sources),
        *(tokenizer(plan, name) for name in config.tokenizers),
        *(task_items(plan, name) for name in config.tasks),
        *(dataset(plan, name) for name in config.datasets),
        *(export(plan, name, form) for name, spec in config.datasets.items() for form in spec.export),
        *(passes_checks(plan, name, with_tasks=True) for name in config.runs),
    ]
    return all(done)


def _of_dataset(config: Config, name: str) -> list[Result]:
    subject = Subject("dataset", name)

    def exported(form: str) -> Result:
        step = Step("export", subject, Subject("format", form))
        return Result(f"datasets/{name}/export/{form}", subject, lambda plan: export(plan, name, form), [step])

    scores = [step for source in config.datasets[name].all_sources for step in graph.scoring_steps(config, source)]
    steps = [Step("assemble", subject), *scores]
    manifest = Result(manifest_path(name), subject, lambda plan: show_manifest(plan, name), steps)
    return [manifest, *map(exported, config.datasets[name].export)]


def _of_run(config: Config, name: str) -> list[Result]:
    subject, weights, scores = Subject("run", name), graph.weights_steps(config, name), graph.score_steps(config, name)
    copied = [f"runs/{name}/model", *([f"runs/{name}/log.jsonl"] if config.runs[name].train else [])]
    copied += [f"runs/{name}/adapter"] if lora_of(config.runs, name) else []
    return [
        *(
            Result(path, subject, lambda plan: runs.show_model(plan, name), weights, runs={name: False})
            for path in copied
        ),
        Result(metrics_path(name), subject, lambda plan: runs.show_scores(plan, name), scores, runs={name: True}),
    ]


def _of_comparison(config: Config, name: str, known: dict[str, Result]) -> Result:
    runs = dict.fromkeys(config.comparisons[name].runs, True)
    after, subject = [known[metrics_path(run)] for run in runs], Subject("comparison", name)
    return Result(comparison_path(name), subject, lambda plan: show_comparison(plan, name), [], after, runs)


def _prepared(config: Config, after: list[Result]) -> Result:
    checks = [step for name in config.runs for step in graph.check_steps(config, name)]
    discards = [Step("discard", Subject("source", name)) for name, spec in config.sources.items() if not spec.keeps_all]
    return Result(
        PREPARED, Subject("project", PREPARED), prepare_everything, _unused(config) + checks + discards, after
    )


def _unused(config: Config) -> list[Step]:
    """The last steps of the sources, tokenizers and tasks that no dataset or run leads to."""
    sources = {source for spec in config.datasets.values() for source in spec.all_sources}
    tokenizers = {spec.tokenizer for spec in config.datasets.values()}
    unused_tokenizers = [name for name in config.tokenizers if name not in tokenizers]
    tasks = {task for spec in config.runs.values() for task in spec.tasks}
    return [
        *(Step("clean", Subject("source", name)) for name in config.sources if name not in sources),
        *(step for name in config.sources if name not in sources for step in graph.scoring_steps(config, name)),
        *(graph.tokenizer_step(config, Subject("tokenizer", name)) for name in unused_tokenizers),
        *(Step("read_task", Subject("task", name)) for name in config.tasks if name not in tasks),
    ]
