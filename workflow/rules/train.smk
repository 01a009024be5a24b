rule gate:
    """Find, on a CPU, whatever would make a run fail on a GPU."""
    input:
        dataset=launch.made_by("assemble"),
        model_and_tokenizer=launch.made_by("download", "train_tokenizer"),
    output:
        touch(launch.receipt("gate")),
    log:
        launch.log("gate"),
    message:
        "gate: checking the run {wildcards.job} on a CPU"
    localrule: launch.runs_locally("gate")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule build_model:
    """Store weights that take no training: the average of runs, or a new model as it starts."""
    input:
        checks=launch.made_by("gate"),
        parents=launch.made_by("train", "build_model", "download"),
    output:
        touch(launch.receipt("build_model")),
    log:
        launch.log("build_model"),
    message:
        "build_model: building the weights of {wildcards.job}"
    localrule: launch.runs_locally("build_model")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule reference:
    """Store the log-probabilities that a run's starting model gives both sides of its pairs."""
    input:
        checks=launch.made_by("gate"),
        dataset=launch.made_by("assemble"),
        first_weights=launch.made_by("train", "build_model", "download"),
    output:
        touch(launch.receipt("reference")),
    log:
        launch.log("reference"),
    message:
        "reference: scoring the pairs of {wildcards.job}"
    localrule: launch.runs_locally("reference")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule train:
    """Train a run from its newest checkpoint."""
    input:
        checks=launch.made_by("gate"),
        dataset=launch.made_by("assemble"),
        first_weights=launch.made_by("train", "build_model", "download"),
        reference=launch.made_by("reference"),
    output:
        touch(launch.receipt("train")),
    log:
        launch.log("train"),
    message:
        "train: training {wildcards.job}"
    localrule: launch.runs_locally("train")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"
