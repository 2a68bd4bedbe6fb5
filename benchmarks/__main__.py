"""Run benchmarks, and put each one's tables between its markers in the docs."""

import argparse
import importlib
import re

from benchmarks.figures import DOCS

SECTION = re.compile(r"(<!-- benchmarks\.(\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def main() -> None:
    pages = {
        match[2]: page
        for page in sorted(DOCS.glob("*.md"))
        for match in SECTION.finditer(page.read_text(encoding="utf-8"))
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(pages)}")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.names) - pages.keys():
        parser.error(f"there is no {', '.join(unknown)}; there are: {', '.join(pages)}")
    for name in options.names or pages:
        tables = importlib.import_module(f"benchmarks.{name}").run(options.repeats)
        print(f"\n{name}\n\n{tables}", flush=True)
        text = pages[name].read_text(encoding="utf-8")
        [old] = (match for match in SECTION.finditer(text) if match[2] == name)
        text = f"{text[: old.end(1)]}{tables}\n{text[old.start(3) :]}"
        pages[name].write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
