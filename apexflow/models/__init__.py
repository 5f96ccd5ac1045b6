"""Language models, behind the one class `core.model.Model`."""
