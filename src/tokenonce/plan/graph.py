"""Which steps each step reads from. It follows from the config alone, so it is known before anything is made.

Dry runs and pictures of the graph show this. When a step really starts is the planner's decision.
"""

from collections.abc import Callable

from tokenonce.config.config import Config
from tokenonce.config.lineage import dataset_of, first_ancestor, is_built, objective_of, tokenizer_owner
from tokenonce.config.objective import OBJECTIVES
from tokenonce.config.source import Location
from tokenonce.plan.data.extracted import expects_pages, patterns_of
from tokenonce.plan.steps import NEEDS, Step, Subject


def upstream(config: Config, step: Step) -> list[Step]:
    return list(dict.fromkeys(_UPSTREAM[step.rule](config, step)))


def tokenizer_step(config: Config, owner: Subject) -> Step:
    """What makes a named tokenizer, or fetches a pretrained run's own."""
    trained = owner.kind == "tokenizer" and config.tokenizers[owner.name].train
    return Step("train_tokenizer" if trained else "download", owner)


def weights_steps(config: Config, run: str) -> list[Step]:
    """What makes the weights that a run ends with."""
    return [Step("train", Subject("run", run))] if config.runs[run].train else _starting_weights(config, run)


def score_steps(config: Config, run: str) -> list[Step]:
    is_scored = config.runs[run].tasks or dataset_of(config.runs, run)
    is_graded = any(config.tasks[task].harness for task in config.runs[run].tasks)
    last = Step("grade" if is_graded else "evaluate", Subject("run", run))
    return [last] if is_scored else weights_steps(config, run)


def scoring_steps(config: Config, source: str) -> list[Step]:
    """What stores each of a source's scores."""
    return [_scoring_step(config, source, name) for name in config.sources[source].scores]


def _scoring_step(config: Config, source: str, name: str) -> Step:
    rule = "classify" if config.sources[source].scores[name].classifier else "score_documents"
    return Step(rule, Subject("source", source), Subject("score", name))


def check_steps(config: Config, run: str) -> list[Step]:
    """What a run has to pass on a CPU."""
    return [Step("gate", Subject("run", run)), *_task_steps(config, run)]


def task_tokens_step(config: Config, task: str, run: str) -> Step:
    return Step("tokenize_task", Subject("task", task), Subject(*tokenizer_owner(config.runs, config.datasets, run)))


def _files(subject: Subject, location: Location, also_fetched: object = False) -> list[Step]:
    fetched = [Step("download", subject)] if also_fetched or not location.path else []
    return fetched + ([Step(NEEDS, subject)] if location.needs else [])


def _read_task(config: Config, step: Step) -> list[Step]:
    task = config.tasks[step.subject.name]
    return _files(step.subject, task, also_fetched=task.labels and "://" in task.labels)


def _clean(config: Config, step: Step) -> list[Step]:
    source = config.sources[step.subject.name]
    applies = {"cut": True, "extract": expects_pages(source, patterns_of(source)), "download": source.clean.custom}
    return [Step(rule, step.subject) for rule in applies if applies[rule]]


def _train_tokenizer(config: Config, step: Step) -> list[Step]:
    training = config.tokenizers[step.subject.name].train
    return [Step("clean", Subject("source", source)) for source in (training.sources if training else ())]


def _pretokenize(config: Config, step: Step) -> list[Step]:
    assert step.using
    return [Step("clean", step.subject), tokenizer_step(config, step.using)]


def _score_documents(config: Config, step: Step) -> list[Step]:
    assert step.using
    score = config.sources[step.subject.name].scores[step.using.name]
    is_fetched = not (score.field or score.filter)
    return [Step("cut" if score.field else "clean", step.subject), *[Step("download", step.subject)] * is_fetched]


def _discard(config: Config, step: Step) -> list[Step]:
    shards = (shard for dataset in config.datasets for shard in _shards(config, dataset))
    return [shard for shard in shards if shard.subject == step.subject]


def _tokenize_task(config: Config, step: Step) -> list[Step]:
    assert step.using
    return [Step("read_task", step.subject), tokenizer_step(config, step.using)]


def _dedup(config: Config, step: Step) -> list[Step]:
    is_near = config.datasets[step.subject.name].dedup.method == "near"
    return (_by_source(config, "sign", step.subject) if is_near else []) + _shards(config, step.subject.name)


def _overlap(config: Config, step: Step) -> list[Step]:
    assert step.using
    tasks = config.datasets[step.using.name].sought_tasks
    return [Step("clean", step.subject), *(Step("read_task", Subject("task", task)) for task in tasks)]


def _decontaminate(config: Config, step: Step) -> list[Step]:
    return _by_source(config, "overlap", step.subject) + _shards(config, step.subject.name)


def _assemble(config: Config, step: Step) -> list[Step]:
    spec = config.datasets[step.subject.name]
    applies = {"dedup": spec.dedup.method != "none", "decontaminate": spec.sought_tasks}
    selections = [Step(rule, step.subject) for rule in applies if applies[rule]]
    return (
        _shards(config, step.subject.name) + selections + [_scoring_step(config, *of) for of in spec.selecting_scores]
    )


def _gate(config: Config, step: Step) -> list[Step]:
    name = step.subject.name
    ancestor = first_ancestor(config.runs, name)
    is_fetched = config.runs[ancestor].model.pretrained or config.runs[ancestor].model.factory
    tokenizer = tokenizer_step(config, Subject(*tokenizer_owner(config.runs, config.datasets, name)))
    data = _dataset(config, name) if config.runs[name].train else [tokenizer]
    return ([Step("download", Subject("run", ancestor))] if is_fetched else []) + data


def _build_model(config: Config, step: Step) -> list[Step]:
    parents = config.runs[step.subject.name].model.parents
    return [Step("gate", step.subject), *(weights for parent in parents for weights in weights_steps(config, parent))]


def _reference(config: Config, step: Step) -> list[Step]:
    name = step.subject.name
    return [Step("gate", step.subject), *_dataset(config, name), *_starting_weights(config, name)]


def _train(config: Config, step: Step) -> list[Step]:
    compares = OBJECTIVES[objective_of(config.runs, step.subject.name)].compares
    return _reference(config, step) + [Step("reference", step.subject)] * compares


def _evaluate(config: Config, step: Step) -> list[Step]:
    name = step.subject.name
    gate = [] if config.runs[name].train else [Step("gate", step.subject)]
    return [*gate, *weights_steps(config, name), *_dataset(config, name), *_task_steps(config, name)]


def _shards(config: Config, dataset: str) -> list[Step]:
    tokenizer = Subject("tokenizer", config.datasets[dataset].tokenizer)
    return [Step("pretokenize", Subject("source", name), tokenizer) for name in config.datasets[dataset].all_sources]


def _by_source(config: Config, rule: str, dataset: Subject) -> list[Step]:
    return [Step(rule, Subject("source", name), dataset) for name in config.datasets[dataset.name].all_sources]


def _dataset(config: Config, run: str) -> list[Step]:
    dataset = dataset_of(config.runs, run)
    return [Step("assemble", Subject("dataset", dataset))] if dataset else []


def _task_steps(config: Config, run: str) -> list[Step]:
    tokens = [task_tokens_step(config, task, run) for task in config.runs[run].tasks]
    return [*tokens, Step("measure_context", Subject("run", run))] if tokens else []


def _starting_weights(config: Config, run: str) -> list[Step]:
    model = config.runs[run].model
    if is_built(config.runs[run]):
        return [Step("build_model", Subject("run", run))]
    if model.run:
        return weights_steps(config, model.run)
    return [Step("download", Subject("run", run))] if model.pretrained else []


_UPSTREAM: dict[str, Callable[[Config, Step], list[Step]]] = {
    "download": lambda config, step: [],
    "cut": lambda config, step: _files(step.subject, config.sources[step.subject.name]),
    "read_task": _read_task,
    "extract": lambda config, step: [Step("cut", step.subject)],
    "recheck": lambda config, step: [],  # only what is in the store already has this step
    "clean": _clean,
    "train_tokenizer": _train_tokenizer,
    "pretokenize": _pretokenize,
    "score_documents": _score_documents,
    "tokenize_classifier": _score_documents,
    "classify": lambda config, step: [step._replace(rule="tokenize_classifier")],
    "discard": _discard,
    "tokenize_task": _tokenize_task,
    "sign": lambda config, step: [Step("clean", step.subject)],
    "dedup": _dedup,
    "overlap": _overlap,
    "decontaminate": _decontaminate,
    "assemble": _assemble,
    "export": lambda config, step: [Step("assemble", step.subject)],
    "gate": _gate,
    "measure_context": lambda config, step: [Step("gate", step.subject)],
    "build_model": _build_model,
    "reference": _reference,
    "train": _train,
    "evaluate": _evaluate,
    "grade": lambda config, step: [Step("evaluate", step.subject)],
    "publish": lambda config, step: [],  # it copies from the store, and the graph shows its results in its place
}
