# awe-spec run specs/quickstart.yaml
#
# AWE on handwritten digits, which need no download. Cost: under two minutes on two cores, and
# 600 MB of weights. Expect about 20 for zero-shot, and 75 to 80 for the others at 8 shots.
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
  - wise-lp-oracle
