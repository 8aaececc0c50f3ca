# The settings of the authors' code, since the supplement gives none.
protocol: episodes
way: 5
train_way: 7
query: 15
image_size: 224
augment: false
learning_rate: 0.001
halve_every: 20000
train_episodes: 100000
test_episodes: 6000
