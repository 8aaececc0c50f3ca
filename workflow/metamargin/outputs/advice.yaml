# What the workflow adds to its first and last message on a built-in study.
opening:
  paper: |-
    `metamargin plan` says how long that takes here. The study 'demo' takes minutes:
        snakemake --cores all demo
closing:
  demo: |-
    To run the paper (`metamargin plan` says what it takes on this machine):
        snakemake --cores all              # after `source .venv/bin/activate`
        snakemake --cores all --use-conda  # or with only Snakemake and conda
