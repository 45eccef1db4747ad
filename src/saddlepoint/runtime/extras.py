"""What to tell a user who lacks an optional package."""


def install_hint(extra: str) -> str:
    """By path, because the project is not on PyPI, where its name could be a stranger's."""
    return f'In your clone of saddlepoint, run: pip install ".[{extra}]"'
