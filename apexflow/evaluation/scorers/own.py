"""The owner's function as a scorer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from apexflow.core.task import Task
from apexflow.evaluation.agents.agent import RunFailed
from apexflow.evaluation.agents.function import function_name
from apexflow.evaluation.agents.limits import awaited, count_output, limited
from apexflow.evaluation.result import Result
from apexflow.models.programs import MOST_BYTES, TooLong, TooSlow

ScoreFunction = Callable[[str, dict[str, Any]], float]


@dataclass(frozen=True)
class OwnScorer:
    function: ScoreFunction
    timeout: float

    def __call__(self, task: Task, result: Result) -> Any:
        """It gets the output as it is, since it may well be scoring the reply's form."""

        def scored() -> Any:
            given = task.model_dump(include={"id", "input", "expected", "variables"})
            score = awaited(self.function(result.output, given))
            count_output(str(score.get("feedback", "")) if isinstance(score, Mapping) else "")
            return score

        try:
            return limited(scored, self.timeout, in_place=True)
        except TooSlow:
            problem = f"gave no answer in {self.timeout:g} s (`timeout` under [agent])"
        except TooLong:
            problem = f"wrote more than {MOST_BYTES // 10**6} MB in one run"
        raise RunFailed(f"the scorer {function_name(self.function)} {problem}")
