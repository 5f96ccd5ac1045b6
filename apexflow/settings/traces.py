"""[traces]."""

from apexflow.settings.section import Section


class TraceSettings(Section):
    pass
