backbones = Planned("resources/backbones/{name}/complete")
trainings = Planned("results/runs/{run}/trained-{name}.json")
evaluations = Planned("results/runs/{run}/evaluated-{name}.json")


rule fetch_backbone:
    output:
        backbones.output,
    log:
        backbones.log,
    localrule: True
    conda:
        ENVIRONMENT
    params:
        spec=backbones.spec(),
    shell:
        command("backbone")


# The device is a resource, not a parameter, so that changing it repeats no job.
rule train_run:
    input:
        trainings.inputs(),
        gates,
    output:
        trainings.output,
    log:
        trainings.log,
    conda:
        ENVIRONMENT
    threads: trainings.get("threads")
    resources:
        device=trainings.get("device"),
        gpu=trainings.get("gpus"),
        gpu_mb=trainings.gpu_memory(),
        mem_mb=trainings.memory(),
        runtime=trainings.minutes(),
    params:
        spec=trainings.spec(),
    shell:
        command("train", ON_DEVICE)


# It goes ahead of further training, so that the partial tables fill as the study runs.
rule evaluate_model:
    input:
        evaluations.inputs(),
        trained=evaluations.training(),
    output:
        evaluations.output,
    log:
        evaluations.log,
    priority: 1
    conda:
        ENVIRONMENT
    threads: evaluations.get("training.threads")
    resources:
        device=evaluations.get("training.device"),
        gpu=evaluations.get("training.gpus"),
        gpu_mb=evaluations.gpu_memory(),
        mem_mb=evaluations.memory(),
        runtime=evaluations.minutes(),
    params:
        spec=evaluations.spec(),
    shell:
        command("evaluate", ON_DEVICE)
