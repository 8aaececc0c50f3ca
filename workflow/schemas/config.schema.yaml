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
  count: {type: integer, minimum: 1}
  budget: {type: integer, minimum: 0}
  positive: {type: number, exclusiveMinimum: 0}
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
    exclusiveMinimum: 0
    maximum: 1
    minItems: 1
    uniqueItems: true
    items: {$ref: "#/$defs/text"}

  # What `overrides` can set for one method, as well as a study for all.
  method_settings:
    type: object
    additionalProperties: false
    properties: &method_settings
      shots: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/count"}}
      rhos: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/positive"}}
      backbones: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/text"}}
      freeze_backbone: {type: boolean}
      image_size: {$ref: "#/$defs/count"}
      augment: {enum: [true, false, resized_crop, padded_crop, enlarged_crop]}
      test_crop: {type: boolean}
      train_way: {type: integer, minimum: 2}
      train_shot: {type: integer, minimum: 1, maximum: 10000}
      train_query: {type: integer, minimum: 1, maximum: 10000}
      validation_way: {type: integer, minimum: 2, maximum: 10000}
      validation_shot: {type: integer, minimum: 1, maximum: 10000}
      validation_query: {type: integer, minimum: 1, maximum: 10000}
      optimizer: {enum: [adam, adamw, sgd]}
      momentum: {type: number, minimum: 0, maximum: 0.9999}
      weight_decay: {type: number, minimum: 0, maximum: 100}
      schedule: {enum: [constant, step, cosine]}
      warmup: {type: integer, minimum: 0, maximum: 100000000}
      decay_at:
        type: array
        minItems: 1
        uniqueItems: true
        items: {type: integer, minimum: 1, maximum: 100000000}
      decay_factor: {type: number, exclusiveMinimum: 0, maximum: 1}
      halve_every: {$ref: "#/$defs/count"}
      checkpoint: {enum: [best, last]}
      init_from: {type: [string, "null"], minLength: 1}
      init_loss: {$ref: "#/$defs/loss"}
      learning_rate: {$ref: "#/$defs/positive"}
      train_episodes: {$ref: "#/$defs/budget"}
      pretrain_epochs: {$ref: "#/$defs/budget"}
      validate_every: {$ref: "#/$defs/count"}
      validation_episodes: {$ref: "#/$defs/count"}
      precision: {enum: [float32, tf32, bfloat16, auto]}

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
      way: {type: integer, minimum: 2}
      query: {$ref: "#/$defs/count"}
      store_size: {type: integer, minimum: 16}
      pretrain_batch_size: {type: integer, minimum: 2}
      test_episodes: {type: integer, minimum: 2}
      score_untrained: {type: boolean}
      device: {enum: [auto, cpu, cuda]}
      # planning/schema.py fills in these two. `options` are by method, as each declares them.
      # `variants` are by method, then by name: `method_settings`, `datasets` and `options`.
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
          ways: {type: array, uniqueItems: true, items: {type: integer, minimum: 2}}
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
          episodes: {type: integer, minimum: 2}
          draws: {type: integer, minimum: 2}
