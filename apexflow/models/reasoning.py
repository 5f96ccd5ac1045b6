"""Some models reason even with thinking off. Only what follows the reasoning is the reply."""

from apexflow.models.model import Reply


def without_reasoning(text: str, *, finished: bool, reasoned: bool = False) -> Reply:
    # Some chat templates open the tag themselves, so the reply holds only its end, on a line of its own.
    if text.lstrip().startswith("<think>") or "\n</think>" in text:
        text, reasoned = text.partition("</think>")[2].lstrip(), True
    return Reply(text=text, complete=finished and (bool(text.strip()) or not reasoned))
