from metamargin.planning.cells import SHEETS


rule record_study:
    input:
        change_of_study,
    output:
        "results/{study}/study.json",
    log:
        "results/{study}/logs/study.log",
    priority: 3
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()


rule collect_results:
    input:
        lambda wildcards: study_of(wildcards).inputs,
        CODE,
        study=rules.record_study.output[0],
    output:
        report("results/{study}/{name}.csv", category="{study}"),
    log:
        "results/{study}/logs/{name}.csv.log",
    wildcard_constraints:
        name="summary|episodes",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()


rule write_sheet:
    input:
        results_for("tables"),
        CODE,
        study=rules.record_study.output[0],
    output:
        "results/{study}/{name}.csv",
    log:
        "results/{study}/logs/{name}.csv.log",
    wildcard_constraints:
        name="|".join(SHEETS),
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()


rule write_table:
    input:
        results_for("tables"),
        CODE,
        study=rules.record_study.output[0],
    output:
        report("results/{study}/tables/{name}.tex", category="{study}", subcategory="Tables"),
    log:
        "results/{study}/logs/{name}.tex.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()


rule write_document:
    input:
        lambda wildcards: study_of(wildcards).table_files,
        CODE,
        study=rules.record_study.output[0],
    output:
        "results/{study}/tables.tex",
    log:
        "results/{study}/logs/tables.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()


rule draw_figure:
    input:
        results_for("figures"),
        CODE,
        study=rules.record_study.output[0],
    output:
        pdf="results/{study}/figures/{name}.pdf",
        png=report("results/{study}/figures/{name}.png", category="{study}", subcategory="Figures"),
        csv="results/{study}/figures/{name}.csv",
    log:
        "results/{study}/logs/{name}.pdf.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command(output="output.pdf")


# It loads a model, so it is no job for a login node. A few images need no GPU.
rule draw_alignment:
    input:
        results_for("alignments"),
        lambda wildcards: ancient(study_of(wildcards).alignments[wildcards.name].images),
        CODE,
        study=rules.record_study.output[0],
    output:
        report("results/{study}/alignments/{name}.png", category="{study}", subcategory="Figures"),
    log:
        "results/{study}/logs/alignment-{name}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
        runtime=15,
        plan=plan_of,
    shell:
        command()


rule write_page:
    input:
        page_inputs,
        CODE,
        study=rules.record_study.output[0],
    output:
        report("results/{study}/report.html", category="{study}"),
    log:
        "results/{study}/logs/report.log",
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()
