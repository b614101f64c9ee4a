"""The `jaxq` command."""

from .interrupts import exit_at_once, on_interrupt

__all__ = ["main"]


def main() -> None:
    with on_interrupt(exit_at_once):
        from .program import run  # here, so that Ctrl-C is already handled while the libraries load

        run()
