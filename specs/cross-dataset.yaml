# awe-spec run specs/cross-dataset.yaml        or: dvc repro paper/dvc.yaml:cross-dataset
#
# Train on ImageNet, and test on ten other datasets by their own class names, as in CoCoOp's paper.
# Cost: 9 fine-tunings, 1.4 EFLOP and 14 GB of disk, besides 51 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Published for coop: 71.51 on ImageNet, and 63.88 on average on the ten.
# Every training is shared with domain-generalisation.yaml.
name: cross-dataset
backbones: [ViT-B-16/openai]
datasets:  # with one template each, as in the papers
  - name: imagenet
    prompts: "a photo of a {}."
    transfer_to:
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
  shots: [16]
  seeds: [1, 2, 3]
methods:
  - zero-shot
  - {method: coop, context_init: a photo of a}
  - cocoop
  - kgcoop
  - {method: maple, depth: 3, epochs: 2, lr: 0.0026}
  - {method: promptsrc, depth: 3, average_at: 6, average_over: 10}
  - ft
  - awe-ft
