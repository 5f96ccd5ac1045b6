"""The commands that write a file for others to use."""

from apexflow.cli.options import Commands

COMMANDS: Commands = {}
