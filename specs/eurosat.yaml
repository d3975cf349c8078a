# awe-spec run specs/eurosat.yaml
#
# The linear-probe family on EuroSAT. Cost: 84 TFLOP, nearly all of it embedding 9,900 images once
# (4 minutes on two cores with bf16, 20 without), and a 94 MB download. Expect about 45.4 for
# zero-shot, and for lp about 57 at 1 shot and 86.5 at 16.
name: eurosat
backbones: [ViT-B-32/openai]
datasets: [eurosat]
protocol:
  shots: [1, 2, 4, 8, 16]
  seeds: [1, 2, 3, 4, 5]
  max_val_images: 1000  # only the oracle looks at these; the test set is whole
  curves: [test]
methods:
  - zero-shot
  - lp
  - awe-lp
  - calibrated-lp
  - constant-lp
  - log-linear-lp
  - wise-lp-oracle
