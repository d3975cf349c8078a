# awe-spec run specs/table3.yaml        or: dvc repro paper/dvc.yaml:table3
#
# The AWE paper's Table 3: five backbones at 16 shots.
# Cost: 825 fine-tunings, 16 EFLOP and 460 GB of disk, besides 51 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# The paper's awe-ft averages, in the order below: 75.61, 77.27, 79.97, 83.93 and 82.39.
# Compare awe-ft-pooled with those: it chooses one alpha from all five seeds' shots, as the paper
# appears to. In awe-ft each seed has only its own shots. The two share all their trainings.
name: table3
backbones: [RN50/openai, RN101/openai, ViT-B-32/openai, ViT-B-16/openai, ViT-B-32/laion2b_s34b_b79k]
datasets: [imagenet, caltech101, oxford_pets, stanford_cars, flowers102, food101, fgvc_aircraft, sun397, dtd, eurosat, ucf101]
protocol:
  shots: [16]
  seeds: [1, 2, 3, 4, 5]
methods:
  - zero-shot
  - lp
  - ft
  - coop
  - prograd
  - clip-adapter
  - {method: tip-adapter, leave_one_out: false}  # the paper searches nothing
  - tip-adapter-f
  - awe-lp
  - awe-ft
  - {method: awe-lp, name: awe-lp-pooled, pool_seeds: true}
  - {method: awe-ft, name: awe-ft-pooled, pool_seeds: true}
  - wise-lp-oracle
  - wise-ft-oracle
