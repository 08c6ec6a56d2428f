import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputui.model.frame import Frame
from gputui.model.wire.lines import BadLine, Decoder, Encoder, Header, NewerFormat
from tests.made_up import frames

SCENES = st.builds(
    lambda scene, second, host, keep, user: replace(
        whole := scene(second), host=host, processes=tuple(replace(p, user=user) for p in whole.processes[keep])
    ),
    st.sampled_from([frames.training, frames.sick]),
    st.integers(0, 99),
    st.sampled_from("ab"),
    st.slices(9),
    st.none() | st.text(max_size=3),
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["pid", "index", "gpu"]), inner),
    max_leaves=4,
)


@given(st.lists(SCENES | st.just(Header(1, 1.0)), max_size=8))
def test_any_stream_of_hosts_comes_back_whole(messages):
    encoder, decoder = Encoder(), Decoder()
    assert [decoder.decode(encoder.encode(message)) for message in messages] == messages


def test_steady_fields_are_sent_once():
    encoder = Encoder()
    assert [b"train.py" in encoder.encode(frames.training(second)) for second in (0, 1)] == [True, False]


@given(st.data(), JSON)
def test_a_wrong_value_anywhere_is_refused_or_harmless(data, junk):
    raw = part = json.loads(Encoder().encode(frames.sick()))
    while True:
        key = data.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part))))
        if not (part[key] and isinstance(part[key], dict | list) and data.draw(st.booleans())):
            break
        part = part[key]
    part[key] = junk
    with suppress(BadLine):
        assert isinstance(Decoder().decode(json.dumps(raw).encode()), Frame | None)


def test_unknown_types_and_keys_are_skipped_and_a_newer_version_is_refused():
    assert Decoder().decode(b'{"type":"later"}') is None
    assert Decoder().decode(b'{"type":"frame","host":"a","time":1,"later":[]}') == Frame("a", 1)
    with pytest.raises(NewerFormat, match="Upgrade"):
        Decoder().decode(b'{"type":"gputui","version":2}')
