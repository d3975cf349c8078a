# awe-spec run specs/frolic-imagenet.yaml        or: dvc repro paper/dvc.yaml:frolic-imagenet
#
# Frolic's Table 2: ImageNet and five shifted test sets, each adapted to on its own.
# Cost: 3.5 EFLOP, nearly all of it the views of tpt and tda. ImageNet and ObjectNet are fetched by hand.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Its authors report averages of 60.1 (CLIP) and 64.4 (Frolic) on ViT-B/16, with descriptions. No
# openly licensed ones are known for these classes, so this uses prompts. With a file of your own, add
#   --set 'datasets.*.descriptions=FILE' --set methods.frolic.class_text=descriptions
name: frolic-imagenet
backbones: [ViT-B-16/openai, ViT-L-14/openai]
datasets: [imagenet, imagenet_v2, imagenet_sketch, imagenet_a, imagenet_r, objectnet]
protocol:
  seeds: [1]
methods:
  - zero-shot
  - tpt
  - tda
  - inmap
  - frolic
  - inmap-frolic
  - frolic-plus
