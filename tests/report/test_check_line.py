from apexflow.core.records import Check, Gain
from apexflow.report.ticks import check_line

GAIN = Gain(points=10, low=-2, high=20, tasks=40, before=0.5, after=0.6)


def line(reason):
    return check_line(Check(name="exam", status="unexamined", reason=reason, gain=GAIN))


def test_only_a_gain_from_before_the_look_is_said_to_be_from_validation():
    assert line("no look: fresh validation runs do not show that it wins").endswith("40 tasks of validation")
    assert line("the exam ran out of calls").endswith("on 40 tasks")
