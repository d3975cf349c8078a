# awe-spec run specs/test-time.yaml        or: dvc repro paper/dvc.yaml:test-time
#
# Methods that see one test image at a time, on CLIP and on MaPLe, as in ZERO's paper; and stata beside
# transclip and tda.
# Cost: 1 EFLOP and 22 GB of disk, besides 51 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Published averages: tpt 64.78, zero 64.21, maple+tpt 66.49, promptalign 66.92, maple+zero 66.42.
name: test-time
backbones: [ViT-B-16/openai]
datasets: [oxford_pets, flowers102, fgvc_aircraft, dtd, eurosat, stanford_cars, food101, sun397, caltech101, ucf101]
sources: [{name: imagenet, prompts: "a photo of a {}."}]
protocol:
  seeds: [1]
methods:
  - zero-shot
  - tpt
  - zero
  - mta
  - method: promptalign
    starts_from: &maple {dataset: imagenet, shots: 16, method: {method: maple, depth: 3, epochs: 2, lr: 0.0026}}
  - {method: tpt, name: maple+tpt, lr: 0.0005, augmix: false, starts_from: *maple}
  - {method: zero, name: maple+zero, starts_from: *maple}
  - tda
  - transclip
  - stata
