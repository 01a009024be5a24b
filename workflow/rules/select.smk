rule sign:
    """Compute the MinHash signature of each document, for `dedup: near`."""
    input:
        text=launch.made_by("clean"),
    output:
        touch(launch.receipt("sign")),
    log:
        launch.log("sign"),
    message:
        "sign: computing the signatures of {wildcards.job}"
    localrule: launch.runs_locally("sign")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule dedup:
    """List the documents of a dataset that repeat another."""
    input:
        signatures=launch.made_by("sign"),
        shards=launch.made_by("pretokenize"),
    output:
        touch(launch.receipt("dedup")),
    log:
        launch.log("dedup"),
    message:
        "dedup: finding the duplicates in {wildcards.job}"
    localrule: launch.runs_locally("dedup")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule overlap:
    """Find the documents of each piece that share a run of words with a task."""
    input:
        text=launch.made_by("clean"),
        task_items=launch.made_by("read_task"),
    output:
        touch(launch.receipt("overlap")),
    log:
        launch.log("overlap"),
    message:
        "overlap: looking for tasks' text in {wildcards.job}"
    localrule: launch.runs_locally("overlap")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule decontaminate:
    """Gather the pieces' matches into the list of documents that must not train."""
    input:
        matches=launch.made_by("overlap"),
        shards=launch.made_by("pretokenize"),
    output:
        touch(launch.receipt("decontaminate")),
    log:
        launch.log("decontaminate"),
    message:
        "decontaminate: listing the contaminated documents of {wildcards.job}"
    localrule: launch.runs_locally("decontaminate")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"
