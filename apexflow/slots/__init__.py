"""The agent slots. To add one, add a module or folder here that has a `SLOT`."""

import importlib
import pkgutil

from apexflow.core.slot import register

for found in pkgutil.iter_modules(__path__):
    if slot := getattr(importlib.import_module(f"{__name__}.{found.name}"), "SLOT", None):
        register(slot)
