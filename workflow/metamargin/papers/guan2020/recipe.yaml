# The settings that the paper reports.
all:
  protocol: episodes
  way: 5
  query: 15
  image_size: 84
  augment: true
  learning_rate: 0.001
  test_episodes: 600
episodic:
  train_episodes: 40000
pretraining:
  pretrain_epochs: 400
  pretrain_batch_size: 256
