# A method's main table, and its ablation.
#     metamargin run --configfile examples/ablation.yaml
plugins:
  methods: {my_net: my_net.py}

studies:
  my_net:
    datasets: [cifar_fs]
    methods: [proto_net, simple_shot, my_net]
    losses: [cross_entropy]
    shots: [1, 5]
    seeds: [0, 1, 2]
    train_episodes: 300
    pretrain_epochs: 2
    variants:
      my_net:
        full: {search: {options.my_net.alpha: [0.1, 0.5]}}
        no_gate: {like: full, options: {gate: false}, title: without the gate}
    compare:
      - {by: method, baseline: proto_net}
      - {by: variant, baseline: my_net/full}
    bounds: {methods: []}
