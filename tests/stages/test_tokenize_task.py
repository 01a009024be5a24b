from project import small_tokenizer_json

from tokenonce.data.tokenizers.reference import Reference
from tokenonce.stages.tokenize_task import encode_items


def test_whitespace_that_ends_a_context_goes_to_the_continuation():
    reference = Reference(small_tokenizer_json().encode())
    spellings = [("It is ", "the end"), ("It is", " the end")]
    items = [{"context": context, "continuations": [rest]} for context, rest in spellings]
    for _, context, [continuation] in encode_items(reference, items):
        assert [context.tolist(), continuation.tolist()] == reference.ids(["It is", " the end"])
