# An entry of `datasets`. Its references are to config.schema.yaml.
# `layout` is added from the benchmarks in metamargin/datasets/.
type: object
additionalProperties: false
properties:
  title: {$ref: "#/$defs/text"}
  source: {type: [string, array], minLength: 1, minItems: 1, items: {$ref: "#/$defs/text"}}
  store_size: {type: integer, minimum: 16}
  skip_unreadable: {type: boolean}
  split:
    type: object
    additionalProperties: false
    properties:
      train: {$ref: "#/$defs/share"}
      validation: {$ref: "#/$defs/share"}
      test: {$ref: "#/$defs/share"}
      seed: {type: integer, minimum: 0}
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
