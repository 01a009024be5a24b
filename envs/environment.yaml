# conda env create -f envs/environment.yaml
# conda gives the Python, and pip the rest, since not all of it is on conda-forge. Paths start at this folder.
# For a GPU, change `cpu` to `cuda` or `rocm`.
name: tokenonce
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c constraints-cpu.txt
      - -e ..
