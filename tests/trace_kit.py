"""The batches that training really takes, and what `tokenonce trace` says of them."""

import json
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from unittest import mock

from tokenonce.stages.train.learner import Learner


@contextmanager
def recording():
    """The micro-batches of each step that this process computes."""
    taken, step = [], Learner.step

    def noted(learner, number, batches, rate):
        taken.append(batches)
        return step(learner, number, batches, rate)

    with mock.patch.object(Learner, "step", noted):
        yield taken


def fed(batches, is_masked=False):
    """The ids of each row, without padding. A masked model's targets are put back in their places."""
    rows = []
    for batch in batches:
        ids = batch.ids.copy()
        if is_masked:
            ids.flat[batch.scored] = batch.targets
        rows += [(row if batch.real is None else row[batch.real[n]]).tolist() for n, row in enumerate(ids)]
    return rows


def traced(project, *arguments):
    return json.loads(project.tokenonce("trace", *arguments, "--json", "--configfile", "mine.yaml").output)


def rows_of(documents):
    """The ids of each sequence of a traced step."""
    return [[i for seen in parts for i in seen["ids"]] for _, parts in groupby(documents, itemgetter("sequence"))]
