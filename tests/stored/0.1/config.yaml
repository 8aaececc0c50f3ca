datasets:
  patterns: {source: patterns.zip}
plugins:
  backbones: {tiny: tiny.py}
studies:
  stored:
    datasets: [patterns]
    methods: [baseline_pp, maml, matching_net, proto_net, relation_net, metaopt_net, saml]
    losses: [multi_margin]
    backbones: [tiny]
    shots: [2]
    rhos: [1]
    way: 2
    query: 2
    image_size: 16
    train_episodes: 4
    pretrain_epochs: 2
    validate_every: 2
    validation_episodes: 2
    test_episodes: 6
    device: cpu
    options: {saml: {grid: 2}}
    overrides: {proto_net: {backbones: [tiny, conv4]}}
    sweeps: {train_episodes: [2, 4]}
    bounds: {methods: [proto_net], episodes: 2, draws: 2}
