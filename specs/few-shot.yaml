# awe-spec run specs/few-shot.yaml        or: dvc repro paper/dvc.yaml:few-shot
#
# Every few-shot method on the usual 11 datasets, with only the shots as labels.
# Cost: 165 fine-tunings, 13 EFLOP and 220 GB of disk, besides 51 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device, and --method runs a part.
# Published averages at 1, 4 and 16 shots: taskres 70.8, 74.7 and 80.8.
name: few-shot
backbones: [ViT-B-16/openai]
datasets: [imagenet, caltech101, oxford_pets, stanford_cars, flowers102, food101, fgvc_aircraft, sun397, dtd, eurosat, ucf101]
protocol:
  shots: [1, 2, 4, 8, 16]
  seeds: [1, 2, 3]
  short_classes: allow
methods:
  - zero-shot
  # On frozen features
  - lp
  - awe-lp
  - calibrated-lp
  - lp++
  - clap
  - taskres
  - clip-adapter
  - tip-adapter
  - tip-adapter-f
  - proker
  - gda
  - gda-plus
  - prolip
  # Learned prompts
  - coop
  - prograd
  - cocoop
  - kgcoop
  - maple
  - {method: promptsrc, epochs: 50, average_at: 30, average_over: 30}
  # Changed weights
  - clip-lora
  - 2sfs
  - ft
  - awe-ft
  - calibrated-ft
