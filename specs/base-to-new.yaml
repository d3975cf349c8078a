# awe-spec run specs/base-to-new.yaml        or: dvc repro paper/dvc.yaml:base-to-new
#
# Train on half of each dataset's classes, and test on both halves, as in CoCoOp's paper.
# Cost: 99 fine-tunings, 3.8 EFLOP and 42 GB of disk, besides 51 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Published averages, as base / new / HM: zero-shot 69.34 / 74.22 / 71.70, coop 82.69 / 63.22 / 71.66,
# maple 82.28 / 75.14 / 78.55, promptsrc 84.26 / 76.10 / 79.97, 2sfs 85.55 / 75.48 / 80.20.
name: base-to-new
backbones: [ViT-B-16/openai]
datasets:  # with one template each, as in the papers
  - {name: imagenet, prompts: "a photo of a {}."}
  - {name: caltech101, prompts: "a photo of a {}."}
  - oxford_pets
  - {name: stanford_cars, prompts: "a photo of a {}."}
  - flowers102
  - food101
  - fgvc_aircraft
  - {name: sun397, prompts: "a photo of a {}."}
  - dtd
  - eurosat
  - ucf101
protocol:
  classes: base-to-new
  shots: [16]
  seeds: [1, 2, 3]
  short_classes: allow
methods:
  - zero-shot
  - {method: coop, context_init: a photo of a}
  - cocoop
  - kgcoop
  - maple
  - promptsrc
  - 2sfs
  - ft
  - awe-ft
