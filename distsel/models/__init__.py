"""What needs rows in memory: the sample, estimators, searches and the trees behind `auto`."""
