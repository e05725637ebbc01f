# conda env create -f environment.yml   (or mamba, or micromamba). No GPU is needed.
# For an NVIDIA GPU, then add CuPy:  conda install -n kitlib -c conda-forge cupy cuda-version=12
name: kitlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - beautifulsoup4>=4.12
  - filelock>=3.16
  - huggingface_hub>=0.26
  - ipython>=8.20
  - ipywidgets>=8.1
  - jupyter_client>=8.6
  - jupyterlab>=4.2
  - latex2mathml>=3.77
  - matplotlib-base>=3.9
  - ml_dtypes>=0.5
  - nbclient>=0.10
  - nbconvert>=7.16
  - nbformat>=5.10
  - nbval>=0.11
  - numpy>=2.1
  - pillow>=11
  - psutil>=5.9
  - pygments>=2.17
  - pytest>=8.2
  - pytest-xdist>=3.6
  - safetensors>=0.4
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - traitlets>=5.14
  - pip
  - pip:
      - --editable .
