# awe-spec run specs/frolic.yaml        or: dvc repro paper/dvc.yaml:frolic
#
# Frolic's Table 1: label-free methods on ten datasets. sus-x is left out, as it needs your images:
# to add it, give each dataset `support: {retrieve_from: FOLDER}`.
# Cost: 2.4 EFLOP, nearly all of it tpt's and promptalign's, besides 51 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Frolic's authors report averages of 64.9 (CLIP), 68.6 (descriptions), 71.1 (Frolic) and 72.7 (with
# InMaP) on ViT-B/16. Their descriptions are not published, so expect to differ.
name: frolic
backbones: [ViT-B-16/openai, ViT-L-14/openai]
datasets: [oxford_pets, flowers102, fgvc_aircraft, dtd, eurosat, stanford_cars, food101, sun397, caltech101, ucf101]
sources: [{name: imagenet, prompts: "a photo of a {}."}]  # promptalign starts from maple, trained on this
protocol:
  seeds: [1]
methods:
  - zero-shot
  - descriptions
  - tpt
  - method: promptalign
    starts_from: {dataset: imagenet, shots: 16, method: {method: maple, depth: 3, epochs: 2, lr: 0.0026}}
  - tda
  - transclip
  - inmap
  - {method: frolic, class_text: descriptions}
  - {method: inmap-frolic, class_text: descriptions}
  - {method: frolic-plus, class_text: descriptions}
