"""`python -m saddlepoint` runs the command."""

from saddlepoint.cli.app import main

if __name__ == "__main__":
    raise SystemExit(main())
