# Over default.yaml: BreastNet-SVM alone scores the lesions.
classifier: classify-paper
