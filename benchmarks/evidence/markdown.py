"""A table of the results page."""


def markdown_table(header: list[str], lines: list[list[str]], not_run: list[str]) -> str:
    table = "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])
    return (table if lines else "") + (f"\nNot run: {', '.join(not_run)}.\n" if not_run else "")
