from apexflow.domains.task import Task
from apexflow.layers.examples import gather


def test_a_task_with_an_image_makes_no_example():
    words, image = {"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": "bell.png"}
    tasks = [
        Task(id=answer, input=[{"role": "user", "content": parts}], expected=answer)
        for answer, parts in (("a bell", [words, image]), ("a question", [words]))
    ]
    assert [example.output for example in gather(tasks, [], None, 1000)] == ["a question"]
