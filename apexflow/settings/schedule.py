"""[schedule]."""

from apexflow.settings.section import Section


class ScheduleSettings(Section):
    pass
