# awe-spec run specs/quickstart.yaml
#
# Handwritten digits, which need no download. Cost: a few minutes on two cores, and 600 MB of
# weights. Expect about 20 for zero-shot, and 74 to 82 for the others at 8 shots.
# awe-lp falls below plain lp here. It picks alpha by its accuracy on only 10 to 60 held-out shots.
# calibrated-lp and gda-plus are this project's steadier methods, and wise-lp-oracle picks alpha with
# validation labels, which few-shot users do not have.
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
