def report_inputs(path):
    """The inputs of the report whose path, from the study's folder, fits a pattern."""

    def inputs(wildcards):
        study, name = study_of(wildcards), path.format(**wildcards)
        if name not in (planned := registry.planned(study)):
            sys.exit(f"The study '{study.name}' has no {name}. {suggest(name, planned)}")
        output, images = Path(study.folder, name), registry.image_inputs(study, name)
        claim(str(output))
        inputs = [*registry.inputs(study, name), *map(ancient, images)]
        if workflow.is_main_process:
            inputs += graph_of(planner.plan(study.name)).repairs_behind(images)
            files = [output, *map(output.with_suffix, planned[name][0].companions)]
            lost = output.exists() and not all(map(Path.exists, by_products(output)))
            if lost or any(map(damage.is_cut, [*files, *by_products(output)])):
                inputs.append(graph.fresh_input(str(output)))
        return inputs

    return inputs


def reports_that(condition):
    """A wildcard constraint for some of the registry's reports."""
    return "|".join(each.pattern for each in registry.REPORTS if condition(each))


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
        file=r"tables/[^/]+\.tex|" + reports_that(lambda each: each.is_table),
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
        file=reports_that(lambda each: each.needs_model),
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
