"""Why a job waits, in plain words."""

import re

PLAIN = {
    "Priority": "jobs with a higher priority are ahead",
    "Resources": "it is next, and waits for nodes to come free",
    "Dependency": "it waits for another job",
    "DependencyNeverSatisfied": "the job it depends on failed, so it will never start",
    "JobHeldUser": "you hold it; `scontrol release` lets it go",
    "JobHeldAdmin": "an administrator holds it",
    "BeginTime": "its start time has not come",
    "JobArrayTaskLimit": "the array's limit on running tasks is reached",
    "Reservation": "its reservation has not begun",
    "Licenses": "it waits for a licence",
    "PartitionTimeLimit": "its time limit is over the partition's, so it will never start",
    "PartitionNodeLimit": "its node count is outside the partition's limits",
    "PartitionDown": "its partition is down",
    "PartitionConfig": "it asks for more than its partition allows",
    "BadConstraints": "no node fits its constraints",
    "ReqNodeNotAvail": "nodes that it needs are down or reserved",
}
# A word in the reason, the resource's name in TRES, and ours.
RESOURCES = (("GRES", "gres/gpu", "GPUs"), ("Cpu", "cpu", "CPUs"), ("Mem", "mem", "MiB"), ("Node", "node", "nodes"))
COUNTS = (("Submit", "SubmitJobs", "submitted jobs"), ("Wall", "Wall", "minutes"), ("Job", "Jobs", "running jobs"))


def _what(reason: str) -> tuple[str, str, str] | None:
    subject = re.sub("Per(User|Job|Node|Account)", "", reason)
    return next((entry for entry in (*RESOURCES, *COUNTS) if entry[0].lower() in subject.lower()), None)


def in_plain_words(reason: str) -> str:
    if reason.startswith(("QOS", "Assoc", "Max")) and (what := _what(reason)):
        whose = "your account's" if reason.startswith("Assoc") else "the QOS"
        noun = {"MiB": "memory", "minutes": "time"}.get(what[2], what[2])
        return f"{whose} limit on {noun} " + ("is below what it asks for" if "PerJob" in reason else "is reached")
    return PLAIN.get(reason.partition(",")[0], reason)


def qos_limit(reason: str, record: str, uid: int) -> str | None:
    """From `scontrol show assoc_mgr`, which writes a limit as `gres/gpu=6(4)`, with what is used in brackets."""
    if not reason.startswith("QOS") or not (what := _what(reason)):
        return None
    ending, each = ("", "in all") if "Grp" in reason else ("PJ", "a job") if "PerJob" in reason else ("PU", "a user")
    if ending == "PU":
        own = re.search(rf"(?:\b{uid}|\({uid}\))=\{{([^}}]*)", record.partition("User Limits=")[2])
        record = own[1] if own else ""
    prefix = "Max" if ending else "Grp"
    key = rf"\b{prefix}TRES{ending}=(?:\S*,)?{what[1]}" if what in RESOURCES else rf"\b{prefix}{what[1]}{ending}"
    found = re.search(key + r"=(\d+)(?:\((\d+)\))?", record)
    return found and f"{found[1]} {what[2]} {each}" + (f", and {found[2]} are in use" if found[2] else "")
