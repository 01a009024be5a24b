# Supervised like train.
use rule download as evaluate with:
    output:
        touch(launch.receipt("evaluate")),


localrules:
    evaluate,
