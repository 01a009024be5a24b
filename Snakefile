"""download → clean → pretokenize → train → evaluate. docs/architecture.md explains how the jobs come about."""

from tokenonce.workflow.launch import Launch

launch = Launch(workflow)


rule all:
    """Every result of the config."""
    default_target: True
    input:
        launch.result_files(),
        launch.prepared,


rule prepare:
    """Everything that needs no GPU."""
    input:
        launch.result_files("datasets/"),
        launch.prepared,


include: "workflow/rules/download.smk"
include: "workflow/rules/clean.smk"
include: "workflow/rules/pretokenize.smk"
include: "workflow/rules/tasks.smk"
include: "workflow/rules/select.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/rounds.smk"
