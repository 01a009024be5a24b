# Every stage's rule has this shape, so the others are derived from it.
rule download:
    input:
        launch.needs,
    output:
        touch(launch.receipt("download")),
    threads: launch.threads
    resources:
        **launch.resources(),
    params:
        command=launch.command,
    shell:
        "{params.command}"


if launch.downloads_locally:

    localrules:
        download,


# Downloads and text that a source's `keep` leaves out, once their tokens have landed.
use rule download as discard with:
    output:
        touch(launch.receipt("discard")),


localrules:
    discard,
