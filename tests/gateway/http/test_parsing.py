import json

from hypothesis import example, given
from hypothesis import strategies as st

from opsgym.errors import OpsgymError
from opsgym.settings import Settings
from opsgym_gateway.http import parsing

SETTINGS = Settings(max_json_depth=8, max_text_length=1000)
EDGE_CASES = [
    "1e999",
    "1E+999",
    "-0",
    "-0.0",
    "1e-999",
    "9" * 400,
    "9" * 400 + ".5",
    "NaN",
    "-Infinity",
    "01",
    '"\x00"',
]
EDGE_CASES += [
    r'"\u0000"',
    r'"\ud800"',
    r'"\ud83d\ude00"',
    '"' + "x" * 1001 + '"',
    "[" * 8 + "]" * 8,
    '{"a":1,"a":2}',
    "1E+309 ",
    "9" * 199 + "e99",
    "9" * 220 + "e99",
    "",
]

leaves = st.sampled_from(EDGE_CASES) | (st.integers() | st.floats() | st.text(st.characters(), max_size=5)).map(
    json.dumps
)
texts = st.recursive(
    leaves,
    lambda inner: st.builds("[{},{}]".format, inner, inner) | st.builds('{{"turn":{},"b":{}}}'.format, inner, inner),
    max_leaves=4,
)


def decode_with_checks(body, settings):
    return parsing.checked(parsing.load(body, settings), settings)


def outcome(read, body):
    try:
        return json.dumps(read(body, SETTINGS), sort_keys=True)
    except OpsgymError as error:
        return error.code, error.detail


@given(texts.map(str.encode) | st.binary(max_size=8))
@example("\ufeff{}".encode())
@example("{}".encode("utf-16"))
@example(b'"\xed\xa0\x80"')
def test_the_fast_path_decodes_a_body_as_the_full_checks_do(body):
    assert outcome(parsing.decode, body) == outcome(decode_with_checks, body)


def test_each_edge_case_is_decoded_alike_on_both_paths():
    for body in (wrapper.format(each).encode() for each in EDGE_CASES for wrapper in ("{}", "[{}]")):
        assert outcome(parsing.decode, body) == outcome(decode_with_checks, body)


@given(texts.filter(bool))
def test_an_item_of_a_batch_is_decoded_as_a_request_is(text):
    def as_item(body, settings):
        items, check = parsing.decode_items(b"[%b]" % body, settings)
        return check(items[0])

    expected = outcome(decode_with_checks, text.encode())
    found = outcome(as_item, text.encode())
    assert found == expected or found[0] == expected[0] == "malformed_json"  # its detail gives a position
