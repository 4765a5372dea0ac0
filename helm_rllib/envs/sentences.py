"""The wording that all caption oracles share."""

from collections.abc import Iterable


def with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def holding_and_seeing(held: str | None, seen: Iterable[str]) -> str:
    """Each name once and in sorted order, so that the caption gives away no count and no place."""
    names = sorted(set(seen))
    listed = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "nothing"
    return (f"You are holding {held}. " if held else "") + f"You can see {listed}."
