"""The text that services are given: YAML, and Markdown in which users' words stay words."""

import html
import re
import shlex
import sys
from collections.abc import Mapping, Sequence

import yaml

from harness.results.model import Run


def to_yaml(document: object) -> str:
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def account(
    run: Run | None,
    remarks: Sequence[str],
    links: Mapping[str, str],
    commands: Sequence[Sequence[str]],
    limit: int,
) -> str:
    """Markdown of at most `limit` bytes. `remarks` are plain text, and `links` URLs by title."""
    from harness.report.formats.markdown import render

    # Markdown is not read inside a block of HTML, which lasts until a blank line.
    parts = [f"<p><strong>{_escaped(remark)}</strong></p>" for remark in remarks[:1]]
    parts += [f"<p>{_escaped(remark)}</p>" for remark in remarks[1:]]
    parts += [f"<pre><code>{_escaped(shlex.join(each))}</code></pre>" for each in commands if each]
    if links:
        anchors = (f'<a href="{html.escape(url)}">{title}</a>' for title, url in links.items())
        parts.append(f"<p>{' | '.join(anchors)}</p>")
    head = ""
    for part in parts:
        if len(f"{head}{part}\n\n".encode()) <= limit:
            head += f"{part}\n\n"
    return head + (render(run, limit - len(head.encode())) if run else "")


def _escaped(text: str) -> str:
    return html.escape(re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", text[:4000]), quote=False)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)
