# An entry of `datasets`. Its references are to config.schema.yaml.
# `layout` is added from the benchmarks in metamargin/datasets/.
type: object
additionalProperties: false
properties:
  title: {$ref: "#/$defs/text"}
  source: {type: [string, array], minLength: 1, minItems: 1, items: {$ref: "#/$defs/text"}}
  store_size: {$ref: "#/$defs/side"}
  skip_unreadable: {type: boolean}
  drop_duplicates: {type: boolean}
  class_depth: {type: integer, minimum: 1, maximum: 20}
  columns:
    type: object
    additionalProperties: false
    properties:
      image: {$ref: "#/$defs/text"}
      label: {$ref: "#/$defs/text"}
      split: {$ref: "#/$defs/text"}
  split:
    type: object
    additionalProperties: false
    properties:
      train: {$ref: "#/$defs/share"}
      validation: {$ref: "#/$defs/share"}
      test: {$ref: "#/$defs/share"}
      seed: {type: integer, minimum: 0, maximum: 18446744073709551615}
  split_file: {$ref: "#/$defs/text"}
  prompts: {type: array, minItems: 1, uniqueItems: true, items: {$ref: "#/$defs/text"}}
  class_names: {type: object, additionalProperties: {$ref: "#/$defs/text"}}
  train_on: {$ref: "#/$defs/text"}
  test_on: {$ref: "#/$defs/text"}
  download:
    type: object
    additionalProperties: false
    required: [mirrors, files]
    properties:
      revision: {$ref: "#/$defs/text"}
      mirrors:
        type: array
        minItems: 1
        items: {type: string, pattern: "^https?://", description: an http or https address}
      gigabytes: {$ref: "#/$defs/positive"}
      files:
        type: array
        minItems: 1
        items:
          type: object
          additionalProperties: false
          required: [name]
          properties:
            name: {type: string, pattern: "^[^./\\\\][^/\\\\]*$", description: a plain file name}
            sha256: {type: string, pattern: "^[0-9a-f]{64}$", description: 64 hexadecimal digits}
            md5: {type: string, pattern: "^[0-9a-f]{32}$", description: 32 hexadecimal digits}
            bytes: {$ref: "#/$defs/count"}
