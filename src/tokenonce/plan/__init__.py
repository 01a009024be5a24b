"""From the YAML to jobs: the only package that the Snakefile imports.

Planning only reads records and stats files. It asks for each result, and each missing thing asks in turn for what it
is made from, until what is left can run now. Once those jobs end, it plans again.
"""
