from hypothesis import given
from hypothesis import strategies as st

from gputui.host import traffic

DISKS = "259 0 nvme0n1 5 0 100 0 3 0 40 0\n259 1 nvme0n1p1 5 0 100 0 3 0 40 0\n253 0 dm-0 5 0 100 0 3 0 40 0"
NETWORK = "lo 9 0 0 0 0 0 0 0 9 0\neth0 70 0 0 0 0 0 0 0 20 0\nbond0 70 0 0 0 0 0 0 0 20 0"


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_the_same_bytes_count_once():
    assert traffic.disk_counts(rows(DISKS), {"nvme0n1"}) == {"disk_read_rate": 51200, "disk_write_rate": 20480}
    assert traffic.network_counts(rows(NETWORK), {"eth0"}) == {"network_in_rate": 70, "network_out_rate": 20}


def test_in_a_container_every_interface_counts_and_no_disk_is_known():
    assert traffic.network_counts(rows(NETWORK), set())["network_in_rate"] == 140
    assert traffic.disk_counts(rows(DISKS), set()) == {}


@given(st.lists(st.lists(st.sampled_from(["a", "7", "-1", "x"]), max_size=12), max_size=3))
def test_any_rows(found):
    assert all(
        count >= 0 for count in (traffic.disk_counts(found, {"a"}) | traffic.network_counts(found, {"a"})).values()
    )
