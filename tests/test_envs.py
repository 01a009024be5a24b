import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from project import CHECKOUT


def pins(name):
    found = {}
    for line in (CHECKOUT / "envs" / name).read_text().splitlines():
        if line.startswith("-c "):
            found |= pins(line[3:])
        elif not line.startswith("#"):
            found |= dict([line.split("==")])
    return found


@pytest.mark.parametrize("platform", ["cpu", "cuda", "rocm"])
def test_the_constraints_pin_every_dependency_within_its_range(platform):
    pinned = pins(f"constraints-{platform}.txt")
    for needed in map(Requirement, tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert needed.specifier.contains(pinned[canonicalize_name(needed.name)]), needed
