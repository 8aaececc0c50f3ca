measurements = Planned("results/runs/{run}/measured-{name}.json")


rule measure_model:
    input:
        measurements.inputs,
    output:
        measurements.output,
    log:
        measurements.log,
    conda:
        ENVIRONMENT
    threads: measurements.get("training.threads")
    resources:
        device=measurements.get("training.device"),
        gpu=measurements.get("training.gpus"),
        gpu_mb=measurements.gpu_memory(),
        mem_mb=measurements.memory(),
        runtime=measurements.minutes(),
        plan=measurements.plan,
    shell:
        command(ON_DEVICE)
