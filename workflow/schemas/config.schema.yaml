$schema: https://json-schema.org/draft/2020-12/schema
description: The configuration of metamargin. The defaults are in config.yaml.
type: object
additionalProperties: false
properties:
  study: {type: string}
  defaults: {$ref: "#/$defs/study"}
  studies: {type: object, additionalProperties: {$ref: "#/$defs/study"}}
  datasets: {type: object, additionalProperties: {$ref: "#/$defs/dataset"}}
  plugins:
    type: object
    additionalProperties: false
    properties:
      methods: {$ref: "#/$defs/files"}
      losses: {$ref: "#/$defs/files"}
      backbones: {$ref: "#/$defs/files"}
      transforms: {$ref: "#/$defs/files"}

$defs:
  # docs/configuration.md lists the limits. They lie well above real use.
  count: {type: integer, minimum: 1, maximum: 1000000000000000}
  way: {type: integer, minimum: 2, maximum: 10000}
  images: {type: integer, minimum: 1, maximum: 10000} # of a class, in an episode
  side: {type: integer, minimum: 16, maximum: 2048}
  budget: {type: integer, minimum: 0, maximum: 100000000}
  period: {type: integer, minimum: 1, maximum: 100000000}
  episodes: {type: integer, minimum: 2, maximum: 1000000}
  positive: {type: number, exclusiveMinimum: 0, maximum: 1.0e+30}
  text: {type: string, minLength: 1}
  # planning/schema.py fills these in, from the catalogue and the config's plug-ins.
  method: {}
  loss: {}
  files: # of plug-ins, by name
    type: object
    additionalProperties:
      type: [string, object]
      minLength: 1
      additionalProperties: false
      required: [file]
      properties:
        file: {$ref: "#/$defs/text"}
        depends_on: {type: array, items: {$ref: "#/$defs/text"}}
  share: # of the classes: a fraction, or their names
    type: [number, array]
    minimum: 0
    maximum: 1
    minItems: 1
    uniqueItems: true
    items: {$ref: "#/$defs/text"}

  # planning/schema.py adds the keys: a list of values for each setting.
  search:
    type: object
    additionalProperties: false
    patternProperties:
      '^options\..+\.[^.]+$': {type: array, minItems: 1, uniqueItems: true}

  comparison:
    type: object
    additionalProperties: false
    required: [by, baseline]
    properties:
      by: {enum: [method, loss, backbone, variant]}
      baseline: {$ref: "#/$defs/text"}

  # What `overrides` can set for one method, as well as a study for all.
  method_settings:
    type: object
    additionalProperties: false
    properties: &method_settings
      shots: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/images"}}
      rhos: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/positive"}}
      backbones: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/text"}}
      freeze_backbone: {type: boolean}
      image_size: {type: integer, minimum: 1, maximum: 2048}
      augment: {enum: [auto, true, false, resized_crop, padded_crop, enlarged_crop]}
      test_crop: {enum: [true, false, backbone]}
      train_way: {$ref: "#/$defs/way"}
      train_shot: {$ref: "#/$defs/images"}
      train_query: {$ref: "#/$defs/images"}
      validation_way: {$ref: "#/$defs/way"}
      validation_shot: {$ref: "#/$defs/images"}
      validation_query: {$ref: "#/$defs/images"}
      optimizer: {enum: [adam, adamw, sgd]}
      momentum: {type: number, minimum: 0, maximum: 0.9999}
      weight_decay: {type: number, minimum: 0, maximum: 100}
      schedule: {enum: [constant, step, cosine]}
      warmup: {$ref: "#/$defs/budget"}
      decay_at:
        type: array
        minItems: 1
        uniqueItems: true
        items: {$ref: "#/$defs/period"}
      decay_factor: {type: number, exclusiveMinimum: 0, maximum: 1}
      halve_every: {$ref: "#/$defs/period"}
      checkpoint: {enum: [best, last]}
      init_from: {type: [string, "null"], minLength: 1}
      init_loss: {$ref: "#/$defs/loss"}
      learning_rate: {$ref: "#/$defs/positive"}
      train_episodes: {$ref: "#/$defs/budget"}
      pretrain_epochs: {$ref: "#/$defs/budget"}
      validate_every: {$ref: "#/$defs/period"}
      validation_episodes: {type: integer, minimum: 1, maximum: 1000000}
      precision: {enum: [float32, strict, tf32, bfloat16, auto]}
      search: {$ref: "#/$defs/search"}

  study:
    type: object
    additionalProperties: false
    properties:
      <<: *method_settings
      datasets: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/text"}}
      methods: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/method"}}
      losses: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/loss"}}
      seeds:
        type: array
        minItems: 1
        uniqueItems: true
        items: {type: integer, minimum: 0, maximum: 4294967295}
      protocol: &protocol {} # planning/schema.py lists the files of protocols/
      way: {$ref: "#/$defs/way"}
      query: {$ref: "#/$defs/images"}
      store_size: {$ref: "#/$defs/side"}
      pretrain_batch_size: {type: integer, minimum: 2, maximum: 100000}
      test_episodes: {$ref: "#/$defs/episodes"}
      query_imbalance: &imbalance {type: number, minimum: 0.01, maximum: 1000000}
      tests:
        type: array
        uniqueItems: true
        items:
          type: object
          additionalProperties: false
          minProperties: 1
          properties:
            dataset: {$ref: "#/$defs/text"}
            seen_classes: {type: boolean}
            protocol: *protocol
            query_imbalance: *imbalance
            method: {$ref: "#/$defs/method"}
            way: {$ref: "#/$defs/way"}
            shot: {$ref: "#/$defs/images"}
            query: {$ref: "#/$defs/images"}
      compare: {} # planning/schema.py allows one `comparison`, or a list of them
      interval: {enum: [episodes, seeds]}
      claims: {type: boolean}
      score_untrained: {type: boolean}
      device: {enum: [auto, cpu, cuda]}
      # planning/schema.py fills in these two. `options` are by method, as each declares them.
      # `variants` are by method, then by name: `method_settings`, `datasets`, `options`,
      # `like` and `title`.
      options: {type: object, additionalProperties: false}
      variants: {type: object, additionalProperties: false}
      overrides:
        type: object
        propertyNames: {$ref: "#/$defs/method"}
        additionalProperties: {$ref: "#/$defs/method_settings"}
      sweeps:
        type: object
        additionalProperties: false
        properties:
          dataset: {$ref: "#/$defs/text"}
          method: {$ref: "#/$defs/method", default: proto_net}
          rho: {$ref: "#/$defs/positive", default: 1.0}
          train_episodes: {type: array, uniqueItems: true, items: {$ref: "#/$defs/budget"}}
          rhos: {type: array, uniqueItems: true, items: {$ref: "#/$defs/positive"}}
          ways: {type: array, uniqueItems: true, items: {$ref: "#/$defs/way"}}
      bounds:
        type: object
        additionalProperties: false
        properties:
          methods: {type: array, uniqueItems: true, items: {$ref: "#/$defs/method"}}
          delta: {type: number, exclusiveMinimum: 0, maximum: 0.5}
          rho: {$ref: "#/$defs/positive"}
          v: {type: number, minimum: 1}
          c0: {type: number, minimum: 1}
          examples: {enum: [all, support]}
          episodes: {$ref: "#/$defs/episodes"}
          draws: {type: integer, minimum: 2, maximum: 10000}
