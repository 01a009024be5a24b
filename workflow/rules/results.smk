# A dataset into the files of another trainer.
use rule download as export with:
    output:
        touch(launch.receipt("export")),


# The parts of results/ that are no target, such as a run's model folder.
use rule download as show with:
    output:
        touch(launch.receipt("show")),


rule publish:
    input:
        launch.before_result,
    output:
        launch.results + "/{result}",
    params:
        command=launch.publish_command,
    shell:
        "{params.command}"


localrules:
    show,
    publish,
