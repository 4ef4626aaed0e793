name: tosa-explore
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - anywidget>=0.9
  - cupy>=14
  - h5py>=3.11
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - keras>=3.14
  - matplotlib>=3.9
  - ml_dtypes>=0.5
  - numpy>=2,<2.6
  - pillow>=10
  - python-flatbuffers>=24.3
  - scipy>=1.13
  - tensorflow>=2.19
  - tf-keras>=2.19
  - threadpoolctl>=3
  - tqdm>=4.66
  - webencodings>=0.5
  - pip
  - pip:
      - ai-edge-litert>=2.4
      - fast-sugiyama>=0.5
      - -e .
