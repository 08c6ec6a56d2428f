"""A profile as a file for other programs."""

import json
from collections.abc import Callable
from html import escape

from gputui.model.stacks import Call
from gputui.stacks.tally import Tally, flame_tree
from gputui.system.text import clean
from gputui.views import flame

SVG_WIDTH, ROW_HEIGHT, LETTER_WIDTH = 1200, 18, 7.3


def _name(call: Call) -> str:
    return clean(f"{call.function} ({call.where})" if call.file else call.function)


def raw(tally: Tally, title: str) -> str:
    """Folded stacks. The format has no escape for its separator, so a `;` in a name becomes `,`."""
    stacks = tally.stacks(labelled=True)
    return "".join(f"{';'.join(_name(call).replace(';', ',') for call in calls[::-1])} {n}\n" for calls, n in stacks)


def speedscope(tally: Tally, title: str) -> str:
    numbers: dict[Call, int] = {}
    stacks = list(tally.stacks(labelled=True))
    samples = [[numbers.setdefault(call, len(numbers)) for call in reversed(calls)] for calls, _ in stacks]
    profile = {"type": "sampled", "name": title, "unit": "none", "startValue": 0, "endValue": tally.samples()}
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": title,
        "exporter": "gputui",
        "shared": {"frames": [{"name": call.function, "file": call.file, "line": call.line} for call in numbers]},
        "profiles": [profile | {"samples": samples, "weights": [count for _, count in stacks]}],
    }
    return json.dumps(document)


def svg(tally: Tally, title: str) -> str:
    root = flame_tree(tally.stacks(labelled=True))
    rows = list(flame.rows(root, (), SVG_WIDTH))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {SVG_WIDTH} {(len(rows) + 2) * ROW_HEIGHT}">',
        "<style>text{font:12px monospace;pointer-events:none}rect{fill:#d5dae3;stroke:#fff}"
        ".own{fill:#f6b26b}rect:hover{stroke:#000}</style>",
        '<path d="M0 0h1e5v1e5H0z" fill="#fff"/>',
        f'<text x="4" y="20">{_xml(title)}: {root.count} samples. Your code is orange.</text>',
    ]
    for depth, boxes in enumerate(rows, 2):
        for _, node, left, right in boxes:
            name, y, letters = _name(node.call), depth * ROW_HEIGHT, int((right - left - 6) / LETTER_WIDTH)
            tip = f"{name}: {100 * node.count / root.count:.1f}%  {node.call.source or ''}"
            shape = f'x="{left}" y="{y}" width="{right - left}" height="{ROW_HEIGHT}"'
            kind = "own" if node.call.own else ""
            parts.append(f'<rect class="{kind}" {shape}><title>{_xml(tip)}</title></rect>')
            if letters > 2:
                parts.append(f'<text x="{left + 3}" y="{y + 13}">{_xml(name[:letters])}</text>')
    return "\n".join([*parts, "</svg>\n"])


def _xml(text: str) -> str:
    return escape(clean(text)).replace("\ufffe", "").replace("\uffff", "")


FORMATS: dict[str, Callable[[Tally, str], str]] = {"flamegraph": svg, "speedscope": speedscope, "raw": raw}


def format_of(path: str) -> str:
    ending = path.rpartition(".")[2].lower()
    return {"json": "speedscope", "speedscope": "speedscope", "txt": "raw", "raw": "raw", "folded": "raw"}.get(
        ending, "flamegraph"
    )
