rule train_tokenizer:
    """Train a byte-level BPE on a sample of cleaned text."""
    input:
        text=launch.made_by("clean"),
    output:
        touch(launch.receipt("train_tokenizer")),
    log:
        launch.log("train_tokenizer"),
    message:
        "train_tokenizer: training the tokenizer {wildcards.job}"
    localrule: launch.runs_locally("train_tokenizer")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule pretokenize:
    """Turn each cleaned piece into a shard of token ids, once for each tokenizer."""
    input:
        text=launch.made_by("clean"),
        tokenizer=launch.made_by("download", "train_tokenizer"),
    output:
        touch(launch.receipt("pretokenize")),
    log:
        launch.log("pretokenize"),
    message:
        "pretokenize: tokenizing {wildcards.job}"
    localrule: launch.runs_locally("pretokenize")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule assemble:
    """Choose which of the shards' documents train and which validate. It copies no token."""
    input:
        shards=launch.made_by("pretokenize"),
        duplicates=launch.made_by("dedup"),
        contaminated=launch.made_by("decontaminate"),
        scores=launch.made_by("score_documents", "classify"),
    output:
        touch(launch.receipt("assemble")),
    log:
        launch.log("assemble"),
    message:
        "assemble: choosing the documents of the dataset {wildcards.job}"
    localrule: launch.runs_locally("assemble")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule export:
    """Copy a dataset's tokens into the files of another trainer."""
    input:
        dataset=launch.made_by("assemble"),
    output:
        touch(launch.receipt("export")),
    log:
        launch.log("export"),
    message:
        "export: writing the export {wildcards.job}"
    localrule: launch.runs_locally("export")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"
