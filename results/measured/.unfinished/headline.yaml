# ProtoNet's pair with the mild crop. The checkpoints beside this file are part of the way there.
# To go on, name your copy of miniImageNet in data.yaml, and from the project's folder run:
#
#   mkdir -p results/runs && cp -r results/measured/.unfinished/mini_imagenet results/runs/
#   snakemake headline --cores 2 --set-threads train_run=1 evaluate_model=1 measure_model=1 \
#       --configfile results/measured/studies.yaml results/measured/.unfinished/headline.yaml data.yaml
#
# When both have ended, move `augment` into studies.yaml, export the study, and delete this folder.
studies:
  headline:
    augment: enlarged_crop
