import os
import re
import shlex
import sys
from functools import cache
from operator import attrgetter
from pathlib import Path

from snakemake.settings.types import DeploymentMethod, RerunTrigger


include: "package.smk"


from metamargin.runtime import console, failures, forking, gpus, machine, project, slurm, workflows
from metamargin.doctor import quick
from metamargin.errors import UserError, suggest
from metamargin.storage.files import SCRATCH, log_file
from metamargin.outputs import messages, registry
from metamargin.report.declaration import by_products
from metamargin.planning import cost, damage, graph, order, outdated, study_file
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

ENVIRONMENT = str(project.ROOT / "envs" / "metamargin.yaml")
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
# An installed package sits among its own libraries, which must not mix with conda's.
IN_CONDA = USES_CONDA and not project.IS_INSTALLED
PYTHON = [f"PYTHONPATH={project.PACKAGE.parent}", "python" if IN_CONDA else sys.executable, "-P"]
ON_DEVICE = "--device {resources.device} --gpu-mb {resources.gpu_mb}"
# As an input, it has an edit to the package write the reports again.
CODE = graph.file_holding("code", project.fingerprint()) if workflow.is_main_process else []
GRAPHS = {}
# The failed jobs that have been looked at.
NOTED = set()
DEFAULT_JOBS_PER_SECOND = 100


wildcard_constraints:
    study="|".join(map(re.escape, planner.config["studies"])),
    name=r"[^/]+",


def on_cluster():
    """Snakemake knows its executor only once it has read the rules."""
    if workflow.dryrun:  # which stands in for the executor, and keeps only this trace of it
        return workflow.execution_settings.use_threads
    return not (workflow.is_main_process and workflow.local_exec)


@cache
def prepare_executor():
    """Limit what one machine runs at once, unless --resources does, or guard a cluster's queue."""
    # The default limit on jobs a second is never reached. But each finished job would add a timer
    # that has the scheduler weigh every waiting job again, once a second.
    rate = getattr(workflow.scheduling_settings, "max_jobs_per_timespan", None)
    if rate and rate.max_jobs / rate.timespan >= DEFAULT_JOBS_PER_SECOND:
        workflow.scheduling_settings.max_jobs_per_timespan = None
    if on_cluster():
        slurm.filter_queue(SCRATCH / "bin")
        return
    if "mem_mb" not in workflow.global_resources.keys():
        workflow.register_resource("mem_mb", int(0.9 * machine.memory_mb()))
    # With no more jobs than the GPUs have slots, priority decides which gets the next free one.
    if machine.has_gpu() and "gpu" not in workflow.global_resources.keys():
        workflow.register_resource("gpu", machine.gpu_count() * or_exit(gpus.runs_per_gpu))


def command(*flags, output="output"):
    """The shell command of every rule. The job looks its work up in the recorded plan."""
    start = shlex.join(["exec", "env", *PYTHON])
    return " ".join(
        [
            start.replace("{", "{{").replace("}", "}}"),
            f"-m metamargin job {{{output}:q}} --plan {{resources.plan:q}}",
            "--log {log:q} --threads {threads}",
            *flags,
        ]
    )


class Planned:
    """The jobs whose output fits a pattern. Its methods are functions of the wildcards."""

    def __init__(self, output):
        self.output = output
        self.log = str(log_file(Path(output)))

    def find(self, wildcards):
        return or_exit(planner.find, self.output.format(**wildcards))

    def job(self, wildcards):
        return self.find(wildcards)[1]

    def get(self, attribute):
        return lambda wildcards: attrgetter(attribute)(self.job(wildcards))

    def plan(self, wildcards):
        """As a resource, unlike a parameter, it repeats no job when the study changes."""
        return str(self.find(wildcards)[0].file)

    def inputs(self, wildcards):
        # A node's Snakemake may find the job in another plan, whose other files are not there.
        if not workflow.is_main_process:
            return []
        prepare_executor()
        plan, job = self.find(wildcards)
        inputs = graph_of(plan).inputs(job)
        if any(triggers for _, triggers in inputs) or not Path(job.path).exists():
            claim(job.path, *(path for path, _ in inputs))
        return [path if triggers else ancient(path) for path, triggers in inputs]

    def priority(self, wildcards):
        return order.priority(self.job(wildcards))

    def memory(self):
        return lambda wildcards, attempt: cost.memory_mb(
            self.job(wildcards), attempt, cluster=on_cluster()
        )

    def gpu_memory(self):
        return lambda wildcards: cost.gpu_mb(self.job(wildcards))

    def minutes(self):
        return lambda wildcards, attempt: cost.minutes(self.job(wildcards), attempt)


def graph_of(plan):
    if plan.file not in GRAPHS:
        fixed = RerunTrigger.INPUT in workflow.dag_settings.rerun_triggers
        GRAPHS[plan.file] = graph.Graph(plan, fixed=fixed)
    return GRAPHS[plan.file]


@cache
def presence():
    """None unless this Snakemake is to run jobs, and so to lock the folder."""
    executes = workflow.is_main_process and workflow.executor_plugin and not workflow.dryrun
    return workflows.Presence() if executes and workflow.execution_settings.lock else None


def claim(*paths):
    """Snakemake would refuse these files too, but with the advice to remove a live lock."""
    if presence():
        or_exit(presence().refuse_if_busy, paths)


def training_of_model(wildcards):
    plan, alone = models.find(wildcards)
    return plan.study.trainings[alone.folder].path


def study_of(wildcards):
    return or_exit(planner.study, wildcards.study)


def plan_of(wildcards):
    return str(or_exit(planner.plan, wildcards.study).file)


def change_of_study(wildcards):
    """A file newer than the study's record, if that is out of date."""
    study = study_of(wildcards)
    claim(f"{study.folder}/study.json")
    return [graph.fresh_input(study.folder)] if study_file.is_outdated(study) else []


def outputs_of(name):
    def outputs(wildcards):
        first, plan = name not in planner.planned, or_exit(planner.plan, name)
        # Here, since a study with nothing to do never starts.
        if first and workflow.is_main_process and (note := outdated.note(plan.study)):
            console.say(note)
        if first and console.view:
            console.view.watch(plan)
        return [*registry.outputs(plan.study), *graph_of(plan).due()]

    return outputs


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
            prepare_executor()
            inputs += graph_of(planner.plan(study.name)).repairs_needed_for(images)
            files = [output, *map(output.with_suffix, planned[name][0].companions)]
            lost = output.exists() and not all(map(Path.exists, by_products(output)))
            if lost or any(map(damage.is_cut, [*files, *by_products(output)])):
                inputs.append(graph.fresh_input(str(output)))
        return inputs

    return inputs


def reports_that(condition, *others):
    """A wildcard constraint for some of the registry's reports, and for other patterns."""
    patterns = (kind.pattern for kind in registry.REPORTS if condition(kind))
    return "|".join([*others, *patterns])


def announce():
    if presence():
        presence().announce(planner.planned)


def check_machine():
    """Stop before any job if the disk, the GPU or a backbone would stop the study."""
    pythons = [sys.executable]
    if IN_CONDA:
        pythons = [f"{env.address}/bin/python" for env in workflow.dag.conda_envs.values()]
    for finding in or_exit(quick.before_start, planner, pythons, workflow.local_exec):
        console.say(finding.text)


def tell(message):
    for plan in planner.planned.values():
        console.say(message(plan.study))


def start_job_server():
    """Only on Linux is it safe to fork with torch loaded, and only conda can start its Python."""
    if sys.platform == "linux" and not (on_cluster() or IN_CONDA):
        # The libraries must start no threads there. Each job then sets its own number.
        threads = [f"{name}_NUM_THREADS=1" for name in ("OMP", "OPENBLAS", "MKL")]
        forking.start(["env", *threads, *PYTHON, "-m", "metamargin.cli.job_server"])


def note_failures(others=()):
    """Say why each job failed that has not said so itself."""
    scheduler = workflow.scheduler
    if getattr(scheduler, "_user_kill", None):  # told to stop, they have not failed
        return
    for job in {*scheduler.failed, *others} - NOTED:
        NOTED.add(job)
        if job.output and job.log and "plan" in job.rule.resources.keys():
            failures.record_if_silent(Path(job.output[0]), Path(job.log[0]))


def begin():
    check_machine()
    announce()
    start_job_server()
    tell(lambda study: messages.opening(planner, study))
    if console.view:
        console.view.start(note_failures, end_after_crash)


def end(*, succeeded):
    """The view gives the accuracies itself, since it does so even if there was nothing to do."""
    note_failures()
    if console.view:
        console.view.stop()
    if not succeeded:
        tell(lambda study: messages.after_failure(planner, study))
    elif not console.view:
        tell(messages.closing)


def end_after_crash():
    """A full disk can stop Snakemake before it has counted the jobs that the disk has stopped."""
    if failures.is_disk_full(Path()):
        running = workflow.scheduler.running
        note_failures(job for job in running if not all(map(os.path.exists, job.output)))
    end(succeeded=False)
