"""`gputui jobs`."""

from argparse import Namespace

from gputui.cli import output
from gputui.export.cluster_json import cluster_json
from gputui.slurm.queue import Queue
from gputui.views.cluster import cluster_lines, jobs_table


def run(arguments: Namespace) -> int:
    cluster, width = Queue().read(), output.width()
    if arguments.json:
        output.write_json(cluster_json(cluster))
    else:
        table = jobs_table(cluster.jobs, cluster.time, width)
        jobs = [table.heading(), *table.lines()] if cluster.jobs else [[(" You have no jobs.", "muted")]]
        output.write_lines([*jobs, [], *cluster_lines(cluster, width)])
    return 0
