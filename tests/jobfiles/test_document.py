import pytest

from broker.jobfiles.drafts import Flaw
from broker.jobfiles.from_yaml import yaml_document


def test_a_document_has_its_value_and_lines():
    draft = yaml_document("a:\n  b: [1]")
    assert (draft.fields, draft.line_of(("a", "b"))) == ({"a": {"b": ["1"]}}, 2)
    assert yaml_document("# nothing").fields is None


@pytest.mark.parametrize("text", ["a: 1\na: 2", "a: 1\n--- b", "a:\n\tb"])
def test_a_mistake_in_a_document_is_raised_with_its_line(text):
    with pytest.raises(Flaw) as raised:
        yaml_document(text)
    assert raised.value.line == 2
