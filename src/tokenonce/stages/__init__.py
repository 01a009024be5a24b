"""The work of each rule, in a module or package under the rule's name. Stages meet only in the store.

A stage has an `Item`, which is one unit of its work, and `open_worker(job)`, which gives the function that does one.
A package has them in its `worker.py`. `tokenonce.job.stages` declares the stages.
"""
