# Snakemake deletes a job's outputs before it starts. So what is costly to make is never an
# output: the output is a small receipt beside it, and a repeated job finds its work done.

downloads = Planned("resources/downloads/{name}/complete")
stores = Planned("resources/stores/{name}/complete")
splits = Planned("resources/datasets/{name}/split.json")
episodes = Planned("resources/datasets/{name}/{episodes}.safetensors")


rule download_images:
    output:
        downloads.output,
    log:
        downloads.log,
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=downloads.plan,
    shell:
        command()


# It goes first. It takes several cores, and would wait for as long as smaller jobs held one of them.
rule prepare_images:
    input:
        stores.inputs,
    output:
        stores.output,
    log:
        stores.log,
    priority: 3
    conda:
        ENVIRONMENT
    threads: stores.get("threads")
    resources:
        plan=stores.plan,
    shell:
        command()


rule split_classes:
    input:
        splits.inputs,
    output:
        splits.output,
    log:
        splits.log,
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=splits.plan,
    shell:
        command()


rule draw_episodes:
    input:
        episodes.inputs,
    output:
        episodes.output,
    log:
        episodes.log,
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=episodes.plan,
    shell:
        command()
