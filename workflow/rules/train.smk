# Whatever would make training fail, found on a CPU.
use rule download as gate with:
    output:
        touch(launch.receipt("gate")),


# Weights that take no training: the average of runs, or a new model as it starts.
use rule download as build_model with:
    output:
        touch(launch.receipt("build_model")),


# On Slurm, this is a light local job that submits the GPU job and sees it through.
use rule download as train with:
    output:
        touch(launch.receipt("train")),


localrules:
    train,
