channels:
  - conda-forge
dependencies:
  - python=3.12
  - nodejs=22
  - jupyter-server-proxy>=4.2
  - pip
