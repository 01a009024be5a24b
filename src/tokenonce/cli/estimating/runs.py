"""The estimate of one run, as figures and in words."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypedDict

from tokenonce.cli.estimating.hours import Speed, Workload, expected_speed, trained_runs
from tokenonce.cli.estimating.origins import Origins
from tokenonce.cli.estimating.scoring import scoring_at_most
from tokenonce.cli.estimating.tokens import Tokens, tokens_of
from tokenonce.config.errors import UserError, readable_size
from tokenonce.config.training import Execution, Training
from tokenonce.model.attention import check_attention
from tokenonce.model.batches.rows import Layout
from tokenonce.model.experts import check_experts
from tokenonce.model.flops import flops_per_token
from tokenonce.model.lora import count_parameters
from tokenonce.model.memory.hardware import Hardware, describe_gpu
from tokenonce.model.memory.machine import device_of, with_own_gpu
from tokenonce.model.origin import Origin
from tokenonce.model.scorer import Scorer
from tokenonce.plan.planner import Planner
from tokenonce.plan.runs import models
from tokenonce.plan.runs.cautions import UNCOUNTED, repetition, tightness
from tokenonce.plan.runs.hardware import hardware_of
from tokenonce.stages.gate.memory import Forecast, Outlook
from tokenonce.stages.gate.outline import miniature_of, outline_of
from tokenonce.store.keys import make_key
from tokenonce.store.records import RunRecord

_UNKNOWN_GPU = "To learn whether it fits, name the GPU: `gpu.model` in the cluster file, or a run's `resources.model`."


class Figures(TypedDict):
    """None stands for what cannot be known yet."""

    parameters: int
    tokens: int | None
    memory_per_gpu: int | None
    fits: bool | None
    micro_batch_size: int | None
    gpu_hours: float | None


class Estimate(NamedTuple):
    figures: Figures
    lines: list[str]


@dataclass
class Estimator:
    """The runs of a sweep mostly share their model and its memory, which are found once."""

    plan: Planner
    origins: Origins
    _outlines: dict[str, Scorer] = field(default_factory=dict)
    _forecasts: dict[str, Forecast] = field(default_factory=dict)

    def estimate(self, name: str) -> Estimate:
        store, origin = self.origins.of(name)
        origin = models.adapted(self.plan, name, origin)
        run, model = self.plan.config.runs[name], make_key("model", models.content(origin))
        hardware = with_own_gpu(hardware_of(self.plan, name))
        try:
            if model not in self._outlines:
                self._outlines[model] = outline_of(store, origin)
                miniature_of(self._outlines[model], origin)
            outline = self._outlines[model]
            if not run.train:
                return self._only_scored(name, origin, outline, hardware)
            circumstances = make_key("forecast", model, hardware, run.train.keyed(*Forecast.SETTINGS))
            forecast = self._forecasts.setdefault(circumstances, Forecast(outline, run.train, hardware))
            return self._trained(name, origin, run.train, forecast)
        except UserError as error:
            raise UserError(f"run '{name}': {error}") from None

    @cached_property
    def _stored(self) -> list[RunRecord]:
        return trained_runs(self.plan.store)

    def _only_scored(self, name: str, origin: Origin, outline: Scorer, hardware: Hardware) -> Estimate:
        fit, longest = scoring_at_most(self.plan.config, name, origin, outline, hardware)
        figures: Figures = {
            "parameters": count_parameters(outline),
            "tokens": 0,
            "memory_per_gpu": fit["peak_bytes"],
            "fits": True if fit["peak_bytes"] <= (hardware["memory"] or 0) else None,  # shorter inputs may yet fit
            "micro_batch_size": None,
            "gpu_hours": 0.0,
        }
        where = f" on each of {fit['gpus']} GPUs" if fit["gpus"] > 1 else ""
        memory = f"{readable_size(fit['peak_bytes'])}{where}, for inputs of up to {longest:,} tokens"
        verdict = f"It fits in {describe_gpu(hardware)}." if figures["fits"] else _UNKNOWN_GPU
        if hardware["memory"] and not figures["fits"]:
            verdict = f"That exceeds {describe_gpu(hardware)}. The gate will go by the inputs' real lengths."
        return Estimate(figures, [f"It is not trained. Scoring it takes {memory}.", verdict])

    def _trained(self, name: str, origin: Origin, training: Training, forecast: Forecast) -> Estimate:
        execution, outline, hardware = self.plan.config.runs[name].execution, forecast.outline, forecast.hardware
        check_attention(outline, execution.attention, training)
        check_experts(None if outline.own_code else outline.model, execution.experts)
        outlook, refusal = forecast.outlook(execution), forecast.refusal(execution)
        tokens, parameters = tokens_of(self.plan, name, training), count_parameters(outline)
        length = training.sequence_length
        layout = Layout(origin["tokenizer"], outline.objective, length, training.packing, training.mask_probability)
        work = Workload(
            flops_per_token(outline, layout) or 6 * parameters,
            hardware["model"] or device_of(hardware),
            forecast.precision,
            1 / execution.activation_checkpointing if execution.activation_checkpointing else 0,
        )
        speed = expected_speed(work, self._stored)
        hours = tokens.trained / speed.tokens_per_second / 3600 if speed and tokens.trained else None
        figures: Figures = {
            "parameters": parameters,
            "tokens": tokens.trained,
            "memory_per_gpu": outlook.peak.total,
            "fits": False if refusal else outlook.fits if outlook.needs["moments"] else None,
            "micro_batch_size": outlook.fit.micro_batch_size,
            "gpu_hours": hours and float(f"{hours:.4g}"),
        }
        assumed = [forecast.precision, *tokens.assumptions, *([speed.basis] if speed else [])]
        assumed += _assumed_of_memory(outlook, execution)
        passes = tokens.trained and tokens.in_dataset and tokens.trained / tokens.in_dataset
        cautions = [
            not refusal and tightness(outlook.peak.total, hardware),
            repetition(training, "its dataset", passes),
        ]
        lines = [_about_tokens(tokens, passes), _about_memory(outlook, hardware), _verdict(outlook, hardware, refusal)]
        lines += [_about_time(hours, speed, outlook.division.ranks, work), f"It assumes {'; '.join(assumed)}."]
        return Estimate(figures, lines + [f"warning: {caution}" for caution in cautions if caution])


def _about_tokens(tokens: Tokens, passes: float | None) -> str:
    if not tokens.trained:
        return "Tokens: `epochs` can be counted once the dataset is prepared, or each source has a `limit`."
    return f"Tokens: {tokens.trained:,}" + (f", or about {passes:,.2f} passes over its dataset." if passes else ".")


def _about_memory(outlook: Outlook, hardware: Hardware) -> str:
    (state, activations), ranks = map(readable_size, outlook.peak), outlook.division.ranks
    if device_of(hardware) == "cpu":
        where = f"in each of {ranks:,} ranks on the CPU" if ranks > 1 else "on the CPU"
    else:
        where = f"on each of {ranks:,} GPUs" if ranks > 1 else "on one GPU"
    return (
        f"Memory: {readable_size(outlook.peak.total)} {where}. Weights, gradients and optimizer take {state}, "
        f"and a micro-batch of {outlook.fit.micro_batch_size:,} takes {activations}."
    )


def _verdict(outlook: Outlook, hardware: Hardware, refusal: str | None) -> str:
    if refusal:
        return f"The gate will refuse it: {refusal}"
    if outlook.fits and not outlook.needs["moments"]:
        return f"It may fit in {describe_gpu(hardware)}: {UNCOUNTED}"
    if outlook.fits:
        return f"It fits in {describe_gpu(hardware)}."
    return _UNKNOWN_GPU


def _about_time(hours: float | None, speed: Speed | None, ranks: int, work: Workload) -> str:
    unit = "hours on the CPU" if work.device == "cpu" else "GPU hours"
    if not speed:
        needed = "a finished run on the same device" if work.precision == "fp32" else "the GPU's `model`"
        return f"Time: this needs {needed}."
    if not hours:
        return f"Time: {_rounded(1e9 / speed.tokens_per_second / 3600)} {unit} for each billion tokens."
    if hours < 0.01:
        return f"Time: under 0.01 {unit}."
    if hours / ranks < 1:
        return f"Time: {_rounded(hours)} {unit}, which pass in {_rounded(60 * hours / ranks)} minutes."
    return f"Time: {_rounded(hours)} {unit}" + (
        f", which pass in {_rounded(hours / ranks)} hours." if ranks > 1 else "."
    )


def _assumed_of_memory(outlook: Outlook, execution: Execution) -> list[str]:
    if not outlook.needs["moments"]:
        return ["no activations"]
    return ["activations as without `compile`, which lowers them"] * execution.compile


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"
