import pytest
from hypothesis import given
from hypothesis import strategies as st

from apexflow.core.redaction import find_sensitive, redact

FILLER = "a1B2" * 9
HIDDEN = {
    "Write to mia.li3818@example.com.": "Write to [email].",
    "josé@example.org, né à Paris": "[email], né à Paris",
    "card 4111 1111 1111 1111 12/27": "card [card] 12/27",
    "4111111111111111,378282246310005": "[card],[card]",
    "pay DE89 3704 0044 0532 0130 00 today": "pay [iban] today",
    "SSN 536-90-4399": "SSN [ssn]",
    '{"ssn": "536904399", "customerPhone": "2025550144"}': '{"ssn": "[ssn]", "customerPhone": "[phone]"}',
    "iban: be68 5390 0754 7034 from last year": "iban: [iban] from last year",
    "my iban is de89370400440532013000": "my iban is [iban]",
    r'["ann@m\u00fcller.de", "\u00e9ric.jos\u00e9@example.com"]': '["[email]", "[email]"]',
    r"\u003cann@example.com\u003e": r"\u003c[email]\u003e",
    "/find?mail=ann%40example.com&x=1": "/find?mail=[email]&x=1",
    "+44 20 7946 0958 or (415) 555-0132 or 1-800-555-0199": "[phone] or [phone] or [phone]",
    "my phone number is 07700 900123.": "my phone number is [phone].",
    f"use sk-proj-{FILLER} now": "use [secret] now",
    rf"key:\nghp_{FILLER}": r"key:\n[secret]",
    "AKIA" + "IOSFODNN7EXAMPLE": "[secret]",
    f"Authorization: Bearer {FILLER}": "Authorization: Bearer [secret]",
    "postgres://app:hunter@db.example.com/x": "postgres://app:[secret]@db.example.com/x",
    r"{\"password\": \"correct horse\"}": r"{\"password\": \"[secret]\"}",
    "DB_PASSWORD=hunter22 and my password is hunter22": "DB_PASSWORD=[secret] and my password is [secret]",
    f"a -----BEGIN RSA PRIVATE KEY-----\n{FILLER}\n-----END RSA PRIVATE KEY----- b": "a [secret] b",
    "export DB_PASSWORD=swordfish\nDB_PASS=marlin": "export DB_PASSWORD=[secret]\nDB_PASS=[secret]",
    "password: Sup3r&Secret, password is Su(per)#Se;cret9.": "password: [secret], password is [secret].",
    '{"password": "it\'s \\"mine\\""}': '{"password": "[secret]"}',
    'STRIPE_KEY=abcdefgh MAPS_KEY="abcd"': 'STRIPE_KEY=[secret] MAPS_KEY="[secret]"',
    "--password swordfish --db-password 'marlin' -v": "--password [secret] --db-password '[secret]' -v",
    "curl -u ann:sword&fish https://x.org": "curl -u ann:[secret] https://x.org",
    "Server=db;Uid=ann;Pwd=sword;Database=shop": "Server=db;Uid=ann;Pwd=[secret];Database=shop",
    "-H 'Cookie: sid=abc; theme=dark' next": "-H 'Cookie: [secret]' next",
    "https://x.org/a?sv=2024&sig=aB%2Fcdef%3D&sp=r": "https://x.org/a?sv=2024&sig=[secret]&sp=r",
    "card #4111111111111111": "card #[card]",
    "4111\xa01111\xa01111\xa01111, +33\u202f6\u202f12\u202f34\u202f56\u202f78": "[card], [phone]",
    "(415)\xa0555\u20110132": "[phone]",
}
ORDINARY = [
    "Order 112-1234567-1234567, #4111111111111112, ORD-415-555-0132 and 4155550132",
    "On 2024-05-15 15:00:00 +0100, 15.05.2024, or 1715785200000",
    "It costs $1,234,567.89, up +12345678.90, at a rate of 0.4111111111111111",
    "Flight HAT136, reservation ZFA04Y, user mia_li_3668, credit_card_4421486",
    "pin_change, reset_password, max_tokens=100000, password: forgotten",
    "I forgot my password, and the token is expired",
    '{"viewsMobile": 12345678, "file": "/lodash%404.17.21.tgz", "name": "Q3%20report%40final.pdf"}',
    "react@18.2.0, logo@2x.png, git@github.com:a/b, version 10.2.3.4",
    "550e8400-e29b-41d4-a716-446655440000 risk-assessment-for-the-year sk-learn-is-a-library-for-learning",
    "call me on 2024-05-15",
    "PWD=/home/ann SORT_KEY=name DB_PASSWORD=$SECRET connect(password=password, token=None)",
    "docker run -u 1000:1000, date -u +%H:%M, the --password flag, --password-stdin, a cookie: chocolate",
]


@pytest.mark.parametrize(("text", "expected"), HIDDEN.items())
def test_sensitive_text_is_hidden(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text
    assert find_sensitive(text) == []


def test_the_kinds_are_named():
    assert find_sensitive("+14155550132 a@example.com b@example.com") == ["email", "phone"]


@given(st.lists(st.sampled_from([*HIDDEN, *ORDINARY]) | st.text(max_size=3)).map("".join))
def test_redacted_text_holds_nothing_more_to_hide(text):
    once = redact(text)
    assert (redact(once), find_sensitive(once)) == (once, [])
