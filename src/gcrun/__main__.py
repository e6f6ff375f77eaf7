"""`python -m gcrun` is the `gcrun` command."""

from gcrun.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
