"""From rollouts to quality labels: returns, folds, critics and ranking."""
