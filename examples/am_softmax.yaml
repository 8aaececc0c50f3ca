# Is an additive margin better than cross-entropy?
#     metamargin run --configfile examples/am_softmax.yaml
plugins:
  losses: {am_softmax: am_softmax.py}

studies:
  am_softmax:
    datasets: [cifar_fs]
    methods: [proto_net]
    losses: [cross_entropy, am_softmax]
    shots: [5]
    seeds: [0, 1, 2]
    train_episodes: 300
    search:
      learning_rate: [1e-3, 3e-3]
      options.am_softmax.margin: [0, 0.2, 0.4]
    compare: {by: loss, baseline: cross_entropy}
    bounds: {methods: []}
