import json
import re
import shlex
import sys
from operator import attrgetter
from pathlib import Path

from snakemake.settings.types import DeploymentMethod, RerunTrigger


include: "package.smk"


from metamargin.runtime import machine, project
from metamargin.errors import UserError, suggest
from metamargin.storage.files import log_file
from metamargin.report import messages
from metamargin.planning import cost
from metamargin.planning.planner import Planner


def or_exit(function, *arguments):
    """Call a function. If the user is at fault, say how, and stop with no traceback."""
    try:
        return function(*arguments)
    except UserError as error:
        sys.exit(str(error))


# In a module, the config files are the importing workflow's, and hold its keys too.
config_files = [] if workflow.modifier.parent_modifier else workflow.configfiles
planner = or_exit(Planner, config, [*map(Path, config_files)], Path(workflow.workdir_init))

# On one machine, start no more jobs than memory holds, unless --resources says otherwise.
if workflow.resource_settings.nodes is None and "mem_mb" not in workflow.global_resources.keys():
    workflow.register_resource("mem_mb", int(0.9 * machine.memory_mb()))

ENVIRONMENT = str(project.ROOT / "envs" / "metamargin.yaml")
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
ON_DEVICE = "--device {resources.device} --gpu-mb {resources.gpu_mb}"
# As a parameter, it has an edit to the reporting code redraw the tables and figures.
REPORT_CODE = project.fingerprint("report", "theory", "papers")


wildcard_constraints:
    study="|".join(map(re.escape, planner.config["studies"])),
    name=r"[^/]+",


def command(stage, *flags, output="output"):
    """The shell command of a rule: `python -m metamargin job STAGE …`."""
    # An installed package sits among its own libraries, which must not mix with conda's.
    python = "python" if USES_CONDA and not project.IS_INSTALLED else sys.executable
    start = shlex.join(["exec", "env", f"PYTHONPATH={project.PACKAGE.parent}", python])
    return " ".join(
        [
            start.replace("{", "{{").replace("}", "}}"),
            f"-P -m metamargin job {stage} --spec {{params.spec:q}}",
            f"--output {{{output}:q}} --log {{log:q}} --threads {{threads}}",
            *flags,
        ]
    )


class Planned:
    """The jobs whose output fits a pattern. Each method gives a function of the wildcards."""

    def __init__(self, output):
        self.output = output
        self.log = str(log_file(Path(output)))

    def job(self, wildcards):
        return or_exit(planner.job, self.output.format(**wildcards))

    def get(self, attribute):
        return lambda wildcards: attrgetter(attribute)(self.job(wildcards))

    def inputs(self):
        """A file's name holds a hash of all that it depends on, so its age means nothing."""
        return lambda wildcards: [ancient(path) for path in self.job(wildcards).inputs]

    def training(self):
        """The receipt of the run to score. It is renamed whenever the run gains a budget, which
        must not repeat the jobs that are done."""

        def receipt(wildcards):
            job = self.job(wildcards)
            return [] if Path(job.path).exists() and not inputs_trigger() else [job.training.path]

        return receipt

    def memory(self):
        return lambda wildcards: cost.memory_mb(self.job(wildcards))

    def gpu_memory(self):
        return lambda wildcards: cost.gpu_mb(self.job(wildcards))

    def minutes(self):
        return lambda wildcards, attempt: cost.minutes(self.job(wildcards), attempt)

    def spec(self):
        return lambda wildcards: json.dumps(self.job(wildcards).spec)


def inputs_trigger():
    """Whether Snakemake repeats a job whose list of inputs has changed."""
    return RerunTrigger.INPUT in workflow.dag_settings.rerun_triggers


def gates(wildcards):
    """A run waits until all its study's episodes are known to be possible. A finished run must
    not, or a new shot would repeat its job; nor may its inputs change if that triggers jobs."""
    training = trainings.job(wildcards)
    if Path(training.path).exists() or inputs_trigger():
        return []
    return [ancient(path) for path in training.gates]


def study_of(wildcards):
    return or_exit(planner.study, wildcards.study)


def change_of_study(wildcards):
    """A file newer than the study's record, if that is out of date. Snakemake's own memory of
    parameters is not enough: it is lost when results are copied elsewhere."""
    study = study_of(wildcards)
    if not study.differs_from_record():
        return []
    flag = Path(".snakemake", "metamargin", f"changed-{study.label}")
    flag.parent.mkdir(parents=True, exist_ok=True)
    flag.touch()
    return [str(flag)]


def outputs_of(name):
    return lambda wildcards: or_exit(planner.study, name).outputs


def results_for(kind):
    """The evaluations behind the table or figure that the wildcards name."""

    def inputs(wildcards):
        exhibits = getattr(study_of(wildcards), kind)
        if wildcards.name not in exhibits:
            advice = suggest(wildcards.name, exhibits) if exhibits else "It has no `sweeps`."
            sys.exit(f"The study '{wildcards.study}' has no {wildcards.name}. {advice}")
        return exhibits[wildcards.name].inputs

    return inputs


def page_inputs(wildcards):
    """All the study's other outputs, and the images that the page shows."""
    study = study_of(wildcards)
    images = {path for each in study.evaluations for path in each.inputs}
    others = [path for path in study.outputs if not path.endswith(("study.json", "report.html"))]
    return [*others, *map(ancient, sorted(images))]


def study_spec(wildcards):
    """It must not take `input`: Snakemake ignores changes in a parameter that does."""
    return json.dumps({"study": f"results/{wildcards.study}/study.json", "code": REPORT_CODE})


def tell(message):
    for study in planner.planned.values():
        print(f"\n{message(study)}\n", file=sys.stderr)
