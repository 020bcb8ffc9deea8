"""Builds the book, and fails on what mdBook lets pass: a missing or typed-in listing, or a broken link."""

import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parent.parent
SOURCE, BUILT = ROOT / "book/src", ROOT / "book/book"


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.ids: set[str] = set()
        self.links: list[str] = []
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.ids |= {value for name, value in attrs if name == "id" and value}
        self.links += [value for name, value in attrs if name in ("href", "src") and value]


page = cache(Page)


def listing_faults(path: Path) -> Iterator[str]:
    text = path.read_text()
    for name, anchor in re.findall(r"\{\{#include\s+([^:}\s]+):?([^}\s]*)", text):
        file = path.parent / name
        if not file.is_file():
            yield f"{name} does not exist"
        elif anchor[:1].isalpha() and not re.search(rf"ANCHOR: {anchor}$", file.read_text(), re.MULTILINE):
            yield f"{name} has no anchor {anchor}"
    for code in re.findall(r"^```rust[^\n]*\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if re.sub(r"\{\{#include[^}]*\}\}", "", code).strip():
            yield f"a Rust listing is typed in, so no test runs it: {code.splitlines()[0]}"


def link_faults(path: Path, links: list[str]) -> Iterator[str]:
    for link in links:
        url = urlsplit(link)
        target = path.parent / unquote(url.path) if url.path else path
        if url.scheme:
            continue
        if not target.exists():
            yield f"{link} leads nowhere"
        elif url.fragment and target.suffix == ".html" and unquote(url.fragment) not in page(target).ids:
            yield f"{link} names no heading"


def faults() -> Iterator[str]:
    build = subprocess.run(["mdbook", "build", ROOT / "book"], capture_output=True, text=True, check=False)
    if build.returncode or re.search("ERROR|WARN", build.stderr):
        yield build.stderr
    for path in sorted(set(SOURCE.rglob("*.md")) - {SOURCE / "SUMMARY.md"}):
        built = BUILT / path.relative_to(SOURCE).with_suffix(".html")
        links = link_faults(built, page(built).links) if built.exists() else ["SUMMARY.md does not list it"]
        yield from (f"{path}: {fault}" for fault in [*listing_faults(path), *links])

    readme = (ROOT / "README.md").read_text()
    yield from (
        f"README.md: {fault}" for fault in link_faults(ROOT / "README.md", re.findall(r"\]\((.*?)\)", readme))
    )
    program = " ".join((ROOT / "tests/book/manual.rs").read_text().split())
    for code in re.findall(r"```rust\n(.*?)```", readme, re.DOTALL):
        if " ".join(code.split()) not in program:
            yield "README.md: its listing is not part of tests/book/manual.rs"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
