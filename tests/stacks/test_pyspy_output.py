import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from gputui.stacks import groups, pyspy

PLACES = st.lists(st.tuples(st.text(), st.text(), st.integers(0, 10**6)), min_size=1, max_size=4)


@given(PLACES, st.text(min_size=1))
def test_any_names_survive(places, name):
    frames = [{"name": function, "file": path, "line": line} for function, path, line in places]
    profile = {"name": f'Thread 7 "{name}"', "samples": [list(range(len(places)))] * 3}
    text = f"py-spy> Sampling\n{json.dumps({'shared': {'frames': frames}, 'profiles': [profile]})}\npy-spy> Wrote"
    assert pyspy.parse_samples(text) == {pyspy.RawThread(7, name, tuple(places[::-1]), span=(0, 66)): 3}


@given(st.text() | st.sampled_from(["[1]", "[{}]", '{"shared":1}', "null"]))
def test_anything_else_is_refused(text):
    for parse in (pyspy.parse_dump, pyspy.parse_samples):
        with suppress(pyspy.Refused):
            assert not parse(text)


def test_rank_spans():
    assert groups.spans([7, 0, 1, 2, 3, 4, 6, 9]) == "0-4, 6-7, 9"
