"""What Snakemake's executor reads of SLURM's queue, with a stand-in for `squeue`."""

import asyncio
import logging
import os

from snakemake_executor_plugin_slurm.job_status_query import (
    query_job_status,
    query_job_status_squeue,
)

from metamargin.runtime.slurm import filter_queue


def test_preempted_and_vanished_jobs_end_and_a_failed_query_ends_none(tmp_path, monkeypatch):
    (tmp_path / "squeue").write_text(f"#!/bin/sh\ncat '{tmp_path}/queue'\n")
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    filter_queue(tmp_path / "it's here")

    def states(queue):
        if queue is None:
            (tmp_path / "queue").unlink()
        else:
            (tmp_path / "queue").write_text(queue)
        query = query_job_status(query_job_status_squeue("run"), logging.getLogger())
        return asyncio.run(query)[0]

    assert states("1|RUNNING\n2|PENDING\n") == {"1": "RUNNING", "2": "PENDING"}
    assert states(None) is None
    assert states("2|PREEMPTED\n") == {"1": "UNKNOWN", "2": "CANCELLED"}
    assert states("") == {"1": "UNKNOWN", "2": "UNKNOWN"}
