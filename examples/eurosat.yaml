# SigLIP adapted to EuroSAT: metamargin run --configfile examples/eurosat.yaml
# For CoOp's split, add `datasets: {eurosat: {split_file: split_zhou_EuroSAT.json}}`.
studies:
  eurosat:
    datasets: [eurosat]
    protocol: all_way
    backbones: [hf/google/siglip-base-patch16-224]
    methods: [zero_shot, logistic, tip_adapter, gda, clap]
    shots: [1, 4, 16]
    seeds: [0, 1, 2]
    search: {options.logistic.c: [1, 100, 10000]}
    compare: {by: method, baseline: logistic}
