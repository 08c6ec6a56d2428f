"""CUDA activity in the tables of nsys's SQLite export, for machines with no GPU to trace."""

import sqlite3
from contextlib import closing

SCHEMA = """
CREATE TABLE IF NOT EXISTS StringIds (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS ANALYSIS_DETAILS (duration);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start INT, end INT, deviceId INT, demangledName INT, shortName INT);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start INT, end INT, nameId INT);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start INT, end INT, deviceId INT, bytes INT, copyKind INT);
CREATE TABLE ENUM_CUDA_MEMCPY_OPER (id INTEGER PRIMARY KEY, label TEXT);
INSERT INTO ENUM_CUDA_MEMCPY_OPER VALUES (1, 'Host-to-Device');
INSERT INTO StringIds VALUES (999999, 'cudaLaunchKernel_v7000');
"""


def add_cuda(path, names, kernels, copies):
    """A kernel is start, end, GPU and a place in `names`; a copy is start, end, GPU and bytes."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(names, 10**6))
        database.executemany(
            "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, ?, ?4 + 1000000, ?4 + 1000000)", kernels
        )
        database.execute(
            "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME SELECT start, start + 5, 999999 FROM CUPTI_ACTIVITY_KIND_KERNEL"
        )
        database.executemany("INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (?, ?, ?, ?, 1)", copies)
    return str(path)
