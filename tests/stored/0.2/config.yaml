datasets:
  patterns: {source: patterns.zip}
plugins:
  backbones: {tiny: tiny.py}
  methods: {nearest: nearest.py}
defaults:
  datasets: [patterns]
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
studies:
  stored:
    methods: [baseline, proto_net, simple_shot, ridge, nearest]
    overrides:
      proto_net: {init_from: baseline, search: {learning_rate: [1e-2, 1e-3]}}
      ridge: {init_from: start.safetensors}
    variants:
      nearest:
        plain: {}
        padded: {augment: padded_crop, options: {scale: 2}}
    tests: [{way: 3}]
    compare: {by: method, baseline: baseline}
    bounds: {methods: [proto_net], episodes: 2, draws: 2}
