# What the jobs need under --use-conda: the libraries in pyproject.toml, the optional ones included.
# The package itself runs from the checkout.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      # From PyPI, because conda would pick a CPU-only torch on a cluster's login node.
      - torch==2.14.1
      - torchvision==0.29.1
      - chardet>=7.8
      - charset-normalizer>=3.3
      - filelock>=3.30
      - huggingface-hub>=1.3
      - jinja2>=3.1
      - jsonschema>=4.18
      - markupsafe>=2
      - matplotlib>=3.8
      - numpy>=1.26
      - packaging>=24
      - pandas>=2.2
      - pillow>=10.1
      - pillow-heif>=0.16
      - psutil>=5.9
      - pyarrow>=15
      - pyyaml>=6
      - requests>=2.31
      - rich>=13
      - safetensors>=0.4.3
      - scipy>=1.11
      - sentencepiece>=0.2
      - tenacity>=9
      - tensorboard>=2.16
      - timm>=1.0
      - tqdm>=4.66
      - transformers>=5
      - urllib3>=2.2
