rule download:
    """Fetch a source, task, tokenizer or model into the store, and pin it. No other rule uses the network."""
    output:
        touch(launch.receipt("download")),
    log:
        launch.log("download"),
    message:
        "download: fetching {wildcards.job} into the store"
    localrule: launch.runs_locally("download")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"


rule discard:
    """Delete the downloads and text that a source's `keep` leaves out, once their tokens are stored."""
    input:
        shards=launch.made_by("pretokenize"),
    output:
        touch(launch.receipt("discard")),
    log:
        launch.log("discard"),
    message:
        "discard: deleting what {wildcards.job} does not keep"
    localrule: launch.runs_locally("discard")
    threads: launch.threads
    resources:
        **launch.resources,
    params:
        command=launch.command,
    shell:
        "{params.command} >> {log:q} 2>&1"
