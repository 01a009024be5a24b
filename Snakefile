"""download → clean → pretokenize → train → evaluate.

docs/architecture.md explains how the jobs come about, and docs/extending.md how to add rules of your own.
"""

from tokenonce.workflow.launch import launch_of

launch = launch_of(workflow, config, checkpoints, __name__)


if not launch.user_defines_rule("all"):

    rule all:
        """Every result of the config."""
        input:
            launch.targets("all"),


rule prepare:
    """Everything that comes before the runs. Only a classifier's scores take a GPU."""
    input:
        launch.targets("prepare"),


include: "workflow/rules/download.smk"
include: "workflow/rules/clean.smk"
include: "workflow/rules/pretokenize.smk"
include: "workflow/rules/scores.smk"
include: "workflow/rules/tasks.smk"
include: "workflow/rules/select.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/planning.smk"
