# awe-spec run specs/domain-generalisation.yaml        or: dvc repro paper/dvc.yaml:domain-generalisation
#
# Train on ImageNet, and test on four shifted versions of it, as in CoCoOp's paper.
# Cost: 9 fine-tunings, 1.4 EFLOP and 14 GB of disk, besides 12 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Published for coop: 71.51 on ImageNet, and 59.28 on average on the four.
# Every training is shared with cross-dataset.yaml.
name: domain-generalisation
backbones: [ViT-B-16/openai]
datasets:
  - name: imagenet
    prompts: "a photo of a {}."
    eval_sets: [imagenet_v2, imagenet_sketch, imagenet_a, imagenet_r]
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
