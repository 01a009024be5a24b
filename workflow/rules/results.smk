rule publish:
    """Write files under results/ from the store, each whole or not at all."""
    output:
        touch(launch.receipt("publish")),
    log:
        launch.log("publish"),
    message:
        "publish: writing the results of {wildcards.job}"
    localrule: launch.runs_locally("publish")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


# The rules below have no command. Each ties a path to the work that the store lacks for it, which ends with `publish`
# or `export`. So the user's rules can take these paths as input, and Snakemake never deletes one to make it again.


rule result_manifest:
    """A dataset's counts and shards."""
    input:
        launch.work_for("result_manifest", "datasets/{dataset}/manifest.json"),
    output:
        launch.result("result_manifest", "datasets/{dataset}/manifest.json"),


rule result_export:
    """A dataset in the files of another trainer."""
    input:
        launch.work_for("result_export", "datasets/{dataset}/export/{format}"),
    output:
        launch.result("result_export", "datasets/{dataset}/export/{format}"),


rule result_model:
    """A run's weights and tokenizer."""
    input:
        launch.work_for("result_model", "runs/{run}/model"),
    output:
        launch.result("result_model", "runs/{run}/model"),


rule result_adapter:
    """The adapter of a run with LoRA."""
    input:
        launch.work_for("result_adapter", "runs/{run}/adapter"),
    output:
        launch.result("result_adapter", "runs/{run}/adapter"),


rule result_log:
    """A line for each logged training step."""
    input:
        launch.work_for("result_log", "runs/{run}/log.jsonl"),
    output:
        launch.result("result_log", "runs/{run}/log.jsonl"),


rule result_metrics:
    """A run's scores. Its model, its log and its model card come with them."""
    input:
        launch.work_for("result_metrics", "runs/{run}/metrics.json"),
    output:
        launch.result("result_metrics", "runs/{run}/metrics.json"),


rule result_comparison:
    """A comparison's table, notes and plots."""
    input:
        launch.work_for("result_comparison", "comparisons/{comparison}"),
    output:
        launch.result("result_comparison", "comparisons/{comparison}"),


rule result_summary:
    """A row for each run."""
    input:
        launch.work_for("result_summary", "summary.csv"),
    output:
        launch.result("result_summary", "summary.csv"),


rule result_report:
    """One page about everything."""
    input:
        launch.work_for("result_report", "report.html"),
    output:
        launch.result("result_report", "report.html"),


rule result_part:
    """A file in an export or a model, or another path that comes with a result."""
    input:
        launch.work_for("result_part", "{part}"),
    output:
        launch.result("result_part", "{part}"),


rule prepared:
    """All work that needs no GPU is done."""
    input:
        launch.work_for("prepared", "prepared"),
    output:
        launch.receipt("prepared"),
