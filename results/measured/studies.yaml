# The studies whose results are in this folder. Each is small enough for two cores.

studies:
  # ProtoNet's pair at the paper's full budget, validated a tenth as often.
  headline:
    <<: &pair
      datasets: [mini_imagenet]
      methods: [proto_net]
      shots: [5]
      rhos: [1]
      validate_every: 1000
      validation_episodes: 600
      sweeps: &budgets
        train_episodes: [5000, 10000, 15000, 20000, 25000, 30000, 35000, 40000]
    augment: enlarged_crop

  # Someone else's ProtoNet, trained on full-size images, on the headline's test episodes.
  outside:
    <<: *pair
    losses: [cross_entropy]
    init_from: resources/closerlook_protonet_mini_imagenet.tar
    augment: true
    train_episodes: 0
    sweeps: {}
    bounds:
      methods: []

  # What shrinking the images beforehand costs. To a network of half the size, our copy is large.
  shrinking:
    <<: *pair
    datasets: [mini_imagenet, shrunk]
    losses: [cross_entropy]
    image_size: 42
    augment: true
    train_episodes: 30000
    sweeps: {}
    bounds:
      methods: []

  # The paper's comparison of the losses on CIFAR-FS, at its full budget.
  cifar_fs:
    <<: *pair
    datasets: [cifar_fs]
    methods: [baseline_pp, maml, matching_net, proto_net, relation_net, metaopt_net]
    variants:
      maml:
        # As many episodes as the others, four to an update. The first order takes half the time.
        first_order:
          title: first order
          options: {first_order: true}
          train_episodes: 10000
          validation_episodes: 200
    sweeps:
      <<: *budgets
      rhos: [1, 10]
    bounds:
      methods: []

  # Five more methods beside ProtoNet, each on 10,000 episodes. BOIL, the slowest to learn, goes on.
  families:
    <<: *pair
    datasets: [cifar_fs]
    methods: [proto_net, dn4, frn, deep_bdc, anil, boil]
    losses: [cross_entropy]
    train_episodes: 10000
    validate_every: 2500
    validation_episodes: 200
    overrides:
      deep_bdc: {init_from: null}  # pre-training would be a larger budget
      boil: &in_fours {train_episodes: 2500, validate_every: 625}  # four episodes make an update
      anil:
        <<: *in_fours
        search: {options.anil.inner_rate: [0.01, 0.1]}
    variants:
      boil:
        same: {title: "2,500 updates"}
        longer: {title: "5,000 updates", train_episodes: 5000}
    compare: {by: method, baseline: proto_net}
    sweeps: {}
    bounds:
      methods: []

  # Snell et al.'s recipe, stopped after its second halving of the learning rate.
  omniglot:
    datasets: [omniglot]
    methods: [proto_net]
    losses: [cross_entropy]
    shots: [1, 5]
    train_way: 60
    query: 5
    halve_every: 2000
    train_episodes: 6000
    validate_every: 500
    validation_episodes: 600
    tests:
      - {way: 20}
    bounds:
      methods: []

  # SigLIP with the classes' names alone. The shot plays no part.
  cifar100:
    datasets: [cifar100]
    protocol: all_way
    backbones: [hf/google/siglip-base-patch16-224]
    methods: [zero_shot]
    shots: [1]
    seeds: [0]

datasets:
  shrunk:
    title: miniImageNet shrunk to 42 pixels
    layout: mini_imagenet
    source: resources/mini_imagenet_42.zip  # shrink.py writes it
