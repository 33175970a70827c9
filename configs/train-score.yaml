# `cad train score`, and the end of `cad train detect` and `cad train classify`.
prevalence: 0.02             # the share of cancers for which the score is a probability
# Shares of the val images; these set the assessment's limits at each operating point.
cancers_cleared: {sensitive: 0.05, balanced: 0.12, specific: 0.25}
healthy_called_malignant: {sensitive: 0.12, balanced: 0.06, specific: 0.02}
