# `metamargin run` builds the study below, in about a minute and with no download.
# `metamargin run demo`, `paper`, `saml` or `baselines` builds a built-in study.
# A key that is left out takes the paper's value, given here in brackets.

study: mine

datasets:
  # photos:
  #   source: /data/photos # a folder or archive of class folders, or a CSV of file and label
  # cub:
  #   source: /data/CUB_200_2011.tgz # a copy that you have, in place of the download

studies:
  mine:
    datasets: [glyphs] # or yours from above; or cifar_fs, omniglot, mini_imagenet, cub …
    methods: [proto_net] # or maml, meta_baseline, simple_shot, tim …: see docs/methods.md
    losses: [cross_entropy, multi_margin]
    shots: [5] # (5, 10, 20)
    rhos: [1] # (0.1, 1, 10) of several, the best on validation classes is reported
    seeds: [0]
    way: 5
    query: 15
    image_size: 28 # (84) use that for photographs
    augment: false # (true) likewise
    train_episodes: 300 # (40000) raising it later goes on from where the run ended
    precision: float32 # or strict, bfloat16 or auto
    device: auto # or cpu, cuda
    bounds: {methods: []} # (all) the transfer bounds can take longer than a short training
