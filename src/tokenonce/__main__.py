"""`python -m tokenonce STAGE JOB.json` runs a job. Anything else is the command line."""

import sys
from pathlib import Path

from tokenonce.job.stages import STAGES

if __name__ == "__main__":
    if len(sys.argv) == 3 and sys.argv[1] in STAGES:
        from tokenonce.job.runner import run_stage

        sys.exit(run_stage(sys.argv[1], Path(sys.argv[2])))
    from tokenonce.cli import main

    sys.exit(main())
