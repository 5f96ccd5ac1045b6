import pytest

from apexflow.slots.writing.wording import clashes, repeats

OLD = "Always confirm the booking with the user before cancelling it."


@pytest.mark.parametrize(
    ("new", "old"),
    [
        ("Before you cancel a booking, confirm with the user.", OLD),
        ("Confirm the booking with the user before cancelling, quoting its fare class, date and route.", OLD),
        ("Don't guess prices.", "Never guess a price."),
    ],
)
def test_a_rewording_or_a_padded_copy_is_a_duplicate(new, old):
    assert repeats(new, old)


@pytest.mark.parametrize(
    "new",
    [
        "Never confirm the booking with the user before cancelling it.",
        "Always confirm the booking with the user after cancelling it.",
        "Always confirm the payment method with the user.",
    ],
)
def test_a_negation_an_opposite_or_another_subject_is_not(new):
    assert not repeats(new, OLD)


LONG = "When a parcel is over 30 days late, do offer the customer a full refund, a voucher and an apology."


@pytest.mark.parametrize("new", [LONG.replace("30", "60"), LONG.replace("do offer", "do not offer")])
def test_a_long_rule_with_another_number_or_a_not_is_no_duplicate_but_only_one_may_stand(new):
    assert not repeats(new, LONG)
    assert clashes(new, LONG)


@pytest.mark.parametrize(("one", "other"), [("cancel_order", "refund_order"), ("cancelOrder", "refundOrder")])
@pytest.mark.parametrize(
    "start",
    [
        "Before calling {},",
        "For {},",
        "Before you act with {},",
        "Call `{}` only after you",
        "Never call {} until you",
    ],
)
def test_the_same_advice_for_two_tools_is_two_rules(start, one, other):
    rule = f"{start} look up the order, confirm its status and ask the customer to agree.".format
    assert not clashes(rule(one), rule(other))
    assert clashes(rule(one), rule(one).replace("look up", "look at"))


@pytest.mark.parametrize("end", ["answer with {}", 'label it as "{}"', "route it to `{}`", "say {} at once"])
def test_two_labels_for_one_case_are_one_rule(end):
    rule = f"When a customer says that their wallet went missing on a trip abroad, {end}.".format
    assert clashes(rule("card_lost"), rule("card_stolen"))


@pytest.mark.parametrize(
    ("rule", "is_one"),
    [
        ("Never pass an empty, guessed or made-up order number or customer address to {}.", False),
        ("Look up the order, confirm its status and ask the customer to agree, then call {}.", False),
        ("Label messages asking for a replacement of a wallet missing on a trip abroad as {}.", True),
        ("If a customer says that their wallet went missing on a trip abroad answer with {}.", True),
    ],
)
def test_a_name_at_the_end_is_an_answer_only_where_the_rule_says_to_give_it(rule, is_one):
    assert clashes(rule.format("card_lost"), rule.format("card_stolen")) == is_one


BAGS = "A {} member in economy gets {} free checked bags; each extra bag costs 50 and is paid before booking."


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "Charge a restocking fee for returned phones.",
            "Charge no restocking fee for defective returned phones.",
        ),
        (
            "If they are verified, share the order details.",
            "If they are not verified, never share the order details.",
        ),
        (
            "Charge for a change from economy to business.",
            "Do not charge for a change from business to economy.",
        ),
        (
            "Charge 50 for a change from economy to business.",
            "Charge 50 for a change from business to economy.",
        ),
        (
            "Charge a restocking fee for returned phones.",
            "Charge half the restocking fee for broken returned phones.",
        ),
        ("Never reply in English to French messages.", "Reply in French to English messages."),
        (BAGS.format("silver", 2), BAGS.format("gold", 3)),
        (BAGS.format("silver", 2), BAGS.format("gold", 2)),
    ],
)
def test_an_exception_the_other_half_of_a_rule_and_another_case_stand_beside_it(one, other):
    assert not clashes(one, other) and not clashes(other, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "Always offer a voucher when the parcel is late.",
            "When the parcel is late, do not offer a voucher.",
        ),
        ("Ask for the receipt before a refund.", "Ask for the receipt before a refund, and check its date."),
        *(
            (rule.format(one), rule.format(other))
            for rule, one, other in [
                ("When a customer reports a double card charge on a late bill, answer {}.", "fees", "fraud"),
                ("Write the final ticket label in {} letters on one short line.", "uppercase", "lowercase"),
            ]
        ),
    ],
)
def test_a_plain_contradiction_or_the_same_rule_with_more_takes_its_place(one, other):
    assert clashes(one, other) and clashes(other, one)
