"""The `xorcube` command. A subcommand imports the library only when it runs."""

from xorcube.cli.application import app, run

__all__ = ["app", "run"]
