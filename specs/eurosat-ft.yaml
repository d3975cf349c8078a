# awe-spec run specs/eurosat-ft.yaml
#
# The fine-tuning family on EuroSAT, shortened from 2,000 steps to 60 so that a CPU can run it.
# Cost: three trainings and 310 TFLOP (10 minutes on two cores with bf16). Expect 92 to 94 for all three.
name: eurosat-ft
backbones: [ViT-B-32/openai]
datasets: [eurosat]
protocol:
  shots: [16]
  seeds: [1]
  max_eval_images: 1000
methods:
  - zero-shot
  - {method: awe-ft, steps: 60, batch_size: 32}
  - {method: ft, steps: 60, batch_size: 32}
  - {method: wise-ft-oracle, steps: 60, batch_size: 32}
