backbones = Planned("resources/backbones/{name}/complete")
texts = Planned("resources/texts/{name}.safetensors")
trainings = Planned("results/runs/{run}/trained-{name}.json")
models = Planned("results/runs/{run}/model-{name}.safetensors")
heads = Planned("results/runs/{run}/head-{name}.safetensors")
evaluations = Planned("results/runs/{run}/evaluated-{name}.json")


rule fetch_backbone:
    output:
        backbones.output,
    log:
        backbones.log,
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=backbones.plan,
    shell:
        command()


# It runs where the backbone was downloaded, since only the hub's cache has its text half.
rule embed_class_names:
    input:
        texts.inputs,
    output:
        texts.output,
    log:
        texts.log,
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=texts.plan,
    shell:
        command()


# The cheapest runs go first.
# The device is a resource, not a parameter, so that changing it repeats no job.
rule train_run:
    input:
        trainings.inputs,
    output:
        trainings.output,
    log:
        trainings.log,
    priority: trainings.priority
    conda:
        ENVIRONMENT
    threads: trainings.get("threads")
    resources:
        device=trainings.get("device"),
        gpu=trainings.get("gpus"),
        gpu_mb=trainings.gpu_memory(),
        mem_mb=trainings.memory(),
        runtime=trainings.minutes(),
        plan=trainings.plan,
    shell:
        command(ON_DEVICE)


# A model that is asked for by its path. Training writes it, and `update` keeps Snakemake off it.
rule find_model:
    input:
        training_of_model,
    output:
        update(models.output),
    log:
        models.log,
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        "test -f {output:q} 2>{log:q}"


# The same for a row that needs no training, whose evaluation writes its model.
use rule find_model as find_head with:
    input:
        heads.get("path"),
    output:
        update(heads.output),
    log:
        heads.log,


# It goes ahead of further training, so that the partial tables fill as the study runs.
rule evaluate_model:
    input:
        evaluations.inputs,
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
        plan=evaluations.plan,
    shell:
        command(ON_DEVICE)
