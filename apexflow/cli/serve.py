"""`apexflow serve`."""

from apexflow.cli.options import Commands

COMMANDS: Commands = {}
