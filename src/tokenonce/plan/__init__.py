"""From the config and the store to the work that is missing. The planner needs no Snakemake.

Planning only reads records and stats files. It asks for a result, and each missing thing asks in turn for what it is
made from, until what is left can run now. When that work ends, what depended on it is planned again.
"""
