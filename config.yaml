# docs/configuration.md explains every key. A file given with --configfile is laid over this one.

study: paper # what a bare `snakemake` builds; each study is also a target

# The paper's recipe. A study takes from here every key that it leaves out.
defaults:
  datasets: [mini_imagenet, cub, mini_to_cub]
  methods: [baseline_pp, maml, matching_net, proto_net, relation_net, metaopt_net]
  losses: [cross_entropy, multi_margin]
  shots: [5, 10, 20]
  rhos: [0.1, 1, 10] # several: chosen on validation classes
  seeds: [0]
  protocol: episodes
  way: 5
  query: 15
  backbones: [conv4]
  freeze_backbone: false
  image_size: 84
  augment: auto # the resized crop, or enlarged_crop for images no larger than the input
  learning_rate: 1e-3
  train_episodes: 40000
  pretrain_epochs: 400 # of a method that pre-trains
  pretrain_batch_size: 256
  validate_every: 100
  validation_episodes: 100
  test_episodes: 600
  score_untrained: false
  precision: float32 # or strict, which forbids a GPU's TF32; bfloat16; auto
  device: auto # or cpu, cuda
  options: {} # by method, such as {maml: {first_order: true}}; each method has its own defaults
  bounds: # every method is measured, unless `methods` here lists fewer
    delta: 0.05
    rho: 1 # the ramp's margin for a loss that has none
    v: 1 # unknown, like c0. At 1, both give the least that the formulas can
    c0: 1
    examples: all # m counts a task's queries too; or support
    episodes: 200 # of training classes
    draws: 5 # of noise, for each Gaussian complexity

studies:
  paper:
    sweeps:
      train_episodes: [5000, 10000, 15000, 20000, 25000, 30000, 35000, 40000] # Figure 1a
      rhos: [0.1, 0.5, 1, 2, 5, 10] # Figure 1b
      ways: [2, 5, 10, 15] # for the theory figure

  # Hao et al.'s Tables 6 to 8, by the recipe of their code.
  saml:
    datasets: [mini_imagenet, cub]
    methods: [saml]
    losses: [cross_entropy]
    shots: [1, 5]
    train_way: 7
    image_size: 224
    store_size: 256
    augment: false
    train_episodes: 100000
    halve_every: 20000
    validate_every: 500
    validation_episodes: 600
    test_episodes: 6000
    variants:
      saml:
        cosine: {options: {metric: cosine, attention: false}}
        gaussian: {options: {metric: gaussian, attention: false}}
        htk: {options: {metric: htk, attention: false}}
        nnrk: {options: {metric: nnrk, attention: false}}
        nnsk: {options: {metric: nnsk, attention: false}}
        cosine_attention: {options: {metric: cosine}}
        gaussian_attention: {options: {metric: gaussian}}
        htk_attention: {options: {metric: htk}}
        nnrk_attention: {options: {metric: nnrk}}
        nnsk_attention: {options: {metric: nnsk}}
        cosine_wrn28: {backbones: [wrn28], image_size: 84, datasets: [mini_imagenet]}

  # The usual baselines on one backbone. It is pre-trained once, by `baseline`. Meta-Baseline and
  # FEAT start from that run, and the methods that need no training score its features.
  baselines:
    datasets: [cifar_fs]
    methods:
      [
        baseline, proto_net, meta_baseline, ridge, feat, simple_shot, logistic, finetune,
        bd_cspn, laplacian_shot, tim, pt_map, transductive_finetune,
      ]
    losses: [cross_entropy]
    shots: [1, 5]
    optimizer: sgd
    weight_decay: 5e-4
    train_episodes: 600
    validate_every: 200
    validation_episodes: 200
    overrides:
      baseline: {learning_rate: 0.1, schedule: cosine, pretrain_epochs: 20}
      # Squared distances between pre-trained features are large, and so are their gradients.
      proto_net: {init_from: baseline, search: {learning_rate: [1e-3, 1e-4, 1e-5]}}
      ridge: {init_from: baseline}
      # Its authors choose from these on validation classes.
      laplacian_shot:
        search: {options.laplacian_shot.weight: [0.1, 0.3, 0.5, 0.7, 0.8, 1, 1.2, 1.5]}
      # Its authors' values, the first of each, were meant for a backbone that moves too.
      transductive_finetune:
        search:
          options.transductive_finetune.features: [unit, centred]
          options.transductive_finetune.temperature: [1, 10]
          options.transductive_finetune.learning_rate: [5e-5, 5e-4]
    pretrain_batch_size: 128
    compare: {by: method, baseline: baseline}
    bounds: {methods: []}

  demo:
    methods: [baseline_pp, maml, matching_net, proto_net, relation_net, metaopt_net, saml]
    datasets: [glyphs]
    shots: [5]
    rhos: [1]
    query: 5
    image_size: 32
    augment: false # a flipped or cropped letter is another letter
    train_episodes: 100
    pretrain_epochs: 2
    pretrain_batch_size: 64
    validate_every: 25
    validation_episodes: 20
    test_episodes: 200
    overrides:
      proto_net:
        shots: [1, 5]
      maml: # an update is four episodes of five inner steps each
        train_episodes: 50
    sweeps:
      train_episodes: [25, 50, 100]
      rhos: [0.1, 1, 10]
      ways: [2, 5]
    bounds:
      methods: [proto_net]
      episodes: 100
      draws: 2
