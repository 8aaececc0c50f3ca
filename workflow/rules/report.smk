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


# Any table is matched, so that a misspelt one gets a suggestion. Tables go ahead of the bounds.
rule write_table:
    input:
        report_inputs("{file}"),
        CODE,
        study=rules.record_study.output[0],
    output:
        report("results/{study}/{file}", category="{study}", subcategory="Tables"),
    log:
        "results/{study}/logs/{file}.log",
    wildcard_constraints:
        file=reports_that(lambda kind: kind.is_table, r"tables/[^/]+\.tex"),
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()


rule draw_figure:
    input:
        report_inputs("figures/{name}.pdf"),
        CODE,
        study=rules.record_study.output[0],
    output:
        pdf="results/{study}/figures/{name}.pdf",
        png=report("results/{study}/figures/{name}.png", category="{study}", subcategory="Figures"),
        csv="results/{study}/figures/{name}.csv",
    log:
        "results/{study}/logs/{name}.pdf.log",
    priority: 1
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
        report_inputs("{file}"),
        CODE,
        study=rules.record_study.output[0],
    output:
        report("results/{study}/{file}", category="{study}", subcategory="Figures"),
    log:
        "results/{study}/logs/{file}.log",
    wildcard_constraints:
        file=reports_that(lambda kind: kind.needs_model),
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
        report_inputs("report.html"),
        CODE,
        study=rules.record_study.output[0],
    output:
        report("results/{study}/report.html", category="{study}"),
    log:
        "results/{study}/logs/report.log",
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        plan=plan_of,
    shell:
        command()
