"""What `make gpu` measures and tests on a card, within eight minutes."""
