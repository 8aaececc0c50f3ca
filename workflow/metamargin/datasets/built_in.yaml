datasets:
  glyphs:
    layout: glyphs
    store_size: 32

  # To use a copy that you have, give mini_imagenet or cub a `source`: a folder or archives.
  mini_imagenet:
    title: miniImageNet
    layout: mini_imagenet
    download:
      revision: bd8779f9d33c061ea6e75fdd3bce4e43dd679060
      mirrors:
        - https://huggingface.co/datasets/timm/mini-imagenet/resolve/{revision}/data
      gigabytes: 7
      files:
        - name: train-00000-of-00013.parquet
        - name: train-00001-of-00013.parquet
        - name: train-00002-of-00013.parquet
        - name: train-00003-of-00013.parquet
        - name: train-00004-of-00013.parquet
        - name: train-00005-of-00013.parquet
        - name: train-00006-of-00013.parquet
        - name: train-00007-of-00013.parquet
        - name: train-00008-of-00013.parquet
        - name: train-00009-of-00013.parquet
        - name: train-00010-of-00013.parquet
        - name: train-00011-of-00013.parquet
        - name: train-00012-of-00013.parquet
        - name: validation-00000-of-00003.parquet
        - name: validation-00001-of-00003.parquet
        - name: validation-00002-of-00003.parquet

  cub:
    title: CUB
    layout: cub
    download:
      mirrors:
        - https://data.caltech.edu/records/65de6-vp158/files
        - https://s3.amazonaws.com/fast-ai-imageclas
      gigabytes: 1.2
      files:
        - name: CUB_200_2011.tgz
          sha256: 0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081
          bytes: 1150585339

  mini_to_cub:
    title: miniImageNet→CUB
    train_on: mini_imagenet
    test_on: cub
