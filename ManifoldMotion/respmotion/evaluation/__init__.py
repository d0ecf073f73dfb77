"""Both papers' experiments on our simulator (docs/evaluation.md). Each gives table, row and column of its figures."""
