"""Checks that imports run one way: no circle among the files of a crate, and `src/lib.rs` in its true order.

A name counts for the file that defines it, whoever re-exports it. A module's root and the files under it are one
unit, and may use each other's names.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]


def expand(tree: str) -> Iterator[list[str]]:
    """The paths that a `use` tree spells."""
    innermost = re.compile(r"([\w:]*)\{([^{}]*)\}")
    tree = re.sub(r"\s+as\s+\w+|\s", "", tree)
    while match := innermost.search(tree):
        items = ",".join(match[1] + item for item in match[2].split(",") if item)
        tree = tree[: match.start()] + items + tree[match.end() :]
    return (path.split("::") for path in tree.split(","))


class Crate:
    def __init__(self, root: Path, files: list[Path]) -> None:
        self.files: dict[Module, Path] = {(): root}
        for file in files:
            if (
                file != root
                and file.is_relative_to(root.parent)
                and "crates" not in file.parts[len(root.parts) - 1 :]
            ):
                parts = file.relative_to(root.parent).with_suffix("").parts
                self.files[parts[:-1] if parts[-1] == "mod" else parts] = file
        self.uses = {module: list(self.read(module)) for module in self.files}

    def read(self, module: Module) -> Iterator[Module]:
        text = self.files[module].read_text().split("#[cfg(test)]\nmod tests {")[0]
        for tree in re.findall(r"^\s*(?:pub(?:\(\w+\))? )?use ([^;]+);", text, re.MULTILINE):
            for path in expand(tree):
                base = () if path[0] == "crate" else module
                for part in path[path[0] in ("crate", "self") :]:
                    base = base[:-1] if part == "super" else (*base, part)
                if path[0] in ("crate", "super", "self") or (*module, path[0]) in self.files:
                    yield base

    def home(self, path: Module) -> Module:
        """The module that defines what a path names."""
        length = max(n for n in range(len(path) + 1) if path[:n] in self.files)
        module, rest = path[:length], path[length:]
        again = [use for use in self.uses[module] if rest and use[-1] == rest[0] and use != path]
        return self.home(again[0]) if again else module

    def imports(self, module: Module) -> set[Module]:
        homes = {self.home(path) for path in self.uses[module]}
        return {home for home in homes if module[: len(home)] != home}

    def faults(self) -> Iterator[str]:
        graph = {module: self.imports(module) for module in self.files}
        while True:
            try:
                TopologicalSorter(graph).prepare()
                break
            except CycleError as error:
                circle = error.args[1]
                yield "a circle: " + " <- ".join(str(self.files[module]) for module in circle)
                graph[circle[1]].remove(circle[0])
        if self.files[()] == Path("src/lib.rs"):
            order = re.findall(r"^(?:pub )?mod (\w+);", self.files[()].read_text(), re.MULTILINE)
            for module in filter(None, self.files):
                for home in self.imports(module):
                    if order.index(home[0]) > order.index(module[0]):
                        yield f"{self.files[module]} imports `{home[0]}`, which src/lib.rs lists after it"


def main() -> int:
    listed = subprocess.run(["git", "ls-files", "*.rs"], capture_output=True, text=True, check=True).stdout
    files = [Path(line) for line in listed.splitlines()]
    roots = [file for file in files if file.name in ("lib.rs", "main.rs")]
    faults = [fault for root in roots for fault in Crate(root, files).faults()]
    print("\n".join(faults) or f"Imports run one way in {len(roots)} crates.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
