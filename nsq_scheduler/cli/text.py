"""Users' text on a terminal."""


def plain(text: str) -> str:
    """Spell out control characters, so that an id or a payload cannot steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
