"""Tokens, money and seconds: what a call takes, and what many calls add up to."""

from typing import Any, Self

from pydantic import Field

from apexflow.core.values import Section, Value, count

DIGITS = 10
"""Amounts are rounded to these, so that a sum is the same in any order."""
AMOUNTS = ("input_tokens", "output_tokens", "money", "seconds")


class Price(Section):
    """For a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def of(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        if input_tokens is None or output_tokens is None:
            return None if self.input or self.output else 0.0
        return (input_tokens * self.input + output_tokens * self.output) / 10**6


class Spend(Value):
    """`sum(spends, Spend())` adds them up. An amount is None where no call told of it."""

    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    money: float | None = None
    seconds: float | None = Field(None, exclude_if=lambda seconds: seconds is None)
    uncounted: int = 0
    """The calls whose tokens are unknown, and so are not in the sum."""
    unpriced: int = 0
    """The calls whose money is unknown."""

    @classmethod
    def of_call(
        cls,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        money: float | None = None,
        seconds: float | None = None,
    ) -> Self:
        return cls(
            calls=1,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            money=money and round(money, DIGITS),
            seconds=seconds and round(seconds, 6),
            uncounted=input_tokens is None or output_tokens is None,
            unpriced=money is None,
        )

    def at(self, price: Price | None) -> "Spend":
        """Of one call. Money that was reported comes before a price."""
        if self.money is not None or price is None:
            return self
        counts = self.input_tokens, self.output_tokens
        return self.of_call(*counts, price.of(*counts), self.seconds)

    def __add__(self, other: "Spend") -> "Spend":
        theirs = vars(other)
        return Spend(**{name: known_sum(ours, theirs[name]) for name, ours in vars(self).items()})

    @property
    def tokens(self) -> int | None:
        """None unless those of every call are known."""
        return None if self.uncounted else known_sum(self.input_tokens, self.output_tokens)

    @property
    def whole_money(self) -> float | None:
        return None if self.unpriced else self.money

    @property
    def untimed(self) -> Self:
        """For a report, which must be the same whenever the workspace, the seed and the replies are."""
        return self.model_copy(update={"seconds": None})

    def __str__(self) -> str:
        parts = [count(self.calls, "call")]
        if (tokens := known_sum(self.input_tokens, self.output_tokens)) is not None:
            parts.append(f"{'at least ' * bool(self.uncounted)}{tokens:,} tokens")
        if self.money is not None:
            parts.append(f"a cost of {'at least ' * bool(self.unpriced)}{money_text(self.money)}")
        return ", ".join(parts)


def amount(given: Any) -> float | None:
    """As a server or an agent reported it. What is no amount is unknown."""
    try:
        return float(given) if not isinstance(given, bool) and 0 <= float(given) < 2**53 else None
    except (TypeError, ValueError, OverflowError):
        return None


def known_sum(first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else round(first + second, DIGITS)


def money_text(money: float) -> str:
    """With no sign of a currency: it is that of the owner's prices."""
    return (
        f"{money:,.2f}" if money >= 0.095 or not money else f"{float(f'{money:.2g}'):.{DIGITS}f}".rstrip("0")
    )
