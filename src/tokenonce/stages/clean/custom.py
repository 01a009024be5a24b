"""A user's own steps, run on the copies of their code and files that the key was made from."""

import numpy as np

from tokenonce.data.filters.verdict import Drop, Judge, Verdict
from tokenonce.store.records import UserCode
from tokenonce.store.usercode import blaming, load_function


def custom_judge(step: UserCode) -> Judge:
    function = load_function("step", step)

    def judge(text: str) -> Verdict:
        result = function(text, **step["args"])
        if isinstance(result, str):
            result.encode()  # a lone surrogate fails here, where the step can be named
            return result
        if result is None or isinstance(result, bool | np.bool_):
            return text if result else Drop("rejected")
        raise TypeError(f"it should return a text, True, False or None, not {type(result).__name__}")

    def judge_all(texts: list[str]) -> list[Verdict]:
        with blaming("step", step, "failed"):
            return list(map(judge, texts))

    return judge_all
