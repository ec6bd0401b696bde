"""Runs the command line as `python -m broker`."""

from broker.cli import main

if __name__ == "__main__":
    main(prog_name="broker")
