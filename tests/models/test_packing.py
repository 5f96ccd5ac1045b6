from hypothesis import given
from hypothesis import strategies as st

from apexflow.models.lora import packing
from apexflow.models.lora.packing import TokenTurn, packs

tokens = st.lists(st.integers(0, 2), min_size=1, max_size=6)


@given(st.lists(st.builds(TokenTurn, tokens, tokens), min_size=1, max_size=6))
def test_each_token_of_a_reply_is_predicted_from_its_own_chat_and_nothing_else(turns):
    (pack,) = packs(turns)
    seen = [[t for t, shown in zip(pack.tokens, pack.mask()[at], strict=True) if shown] for at in pack.places]
    assert seen == [[*turn.prompt, *turn.reply[:n]] for turn in turns for n in range(len(turn.reply))]
    assert pack.targets == [token for turn in turns for token in turn.reply]


def test_a_shared_prompt_is_read_once_in_a_pack_and_a_full_pack_is_closed(monkeypatch):
    monkeypatch.setattr(packing, "PACK_TOKENS", 2)
    turns = [TokenTurn([0] * 100 + [n], [1]) for n in range(1, 6)]
    assert [len(pack.tokens) for pack in packs(turns)] == [103, 102]
