# Binder needs only a Python from here: postBuild installs the kit and what it depends on.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
