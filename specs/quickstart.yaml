# awe-spec run specs/quickstart.yaml
#
# Handwritten digits, which need no download. Cost: under two minutes on two cores, and 600 MB of
# weights. Expect about 20 for zero-shot, and 75 to 85 for the others at 8 shots.
# awe-lp can fall below plain lp here. It picks alpha by its accuracy on a few held-out shots, and at
# 2 shots those are only 10 images. calibrated-lp and gda-plus are this project's steadier methods.
name: quickstart
backbones: [ViT-B-32/openai]
datasets: [digits]
protocol:
  shots: [1, 2, 4, 8]
  seeds: [1, 2, 3]
  max_eval_images: 150
methods:
  - zero-shot
  - lp
  - awe-lp
  - calibrated-lp
  - gda-plus
  - wise-lp-oracle
