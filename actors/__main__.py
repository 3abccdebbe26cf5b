"""`python -m fairfhe.actors`, which is the `fairfhe` command."""

from ._cli import main

if __name__ == "__main__":
    main()
