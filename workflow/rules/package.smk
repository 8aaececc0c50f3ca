# The package beside this workflow is the one that plans and computes, installed or not.

import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from snakemake.sourcecache import HostingProviderFile, LocalGitFile


def folder_of_package(rules_folder):
    """As a module from git, the workflow has no folder, so its commit is unpacked into one."""
    if isinstance(rules_folder, HostingProviderFile):
        repository = rules_folder.hosted_repo.repo
    elif isinstance(rules_folder, LocalGitFile):
        import git  # only here, since importing it fails where the git program is absent

        repository = git.Repo(rules_folder.repo_path)
    else:
        return Path(str(rules_folder)).parent
    commit = repository.commit(rules_folder.ref).hexsha
    folder = Path(".snakemake", "metamargin", commit).absolute()
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            repository.git.archive(commit, output=Path(scratch, "tar"))
            with tarfile.open(Path(scratch, "tar")) as archive:
                archive.extractall(Path(scratch, "files"), filter="data")
            with suppress(OSError):  # another process was quicker
                Path(scratch, "files").rename(folder)
    return folder / "workflow"


sys.path.insert(0, str(folder_of_package(workflow.current_basedir)))
