# awe-spec run specs/table4.yaml        or: dvc repro paper/dvc.yaml:table4
#
# The AWE paper's Table 4. Its per-dataset tables are the paper's Tables 5 to 15.
# Cost: 460 fine-tunings, 5.0 EFLOP and 180 GB of disk, besides 51 GB of downloads and ImageNet.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Rehearse first. This runs every method on EuroSAT, in about two minutes on a CPU. Its accuracies mean nothing:
#   awe-spec run specs/table4.yaml --set name=rehearsal --set backbones=ViT-B-32/openai --set datasets=eurosat \
#     --set 'protocol.shots=[1,2]' --set 'methods.*.shots=[1,2]' --set protocol.seeds=1 \
#     --set protocol.max_eval_images=100 --set 'methods.*.steps=4' --set 'methods.*.epochs=2' \
#     --set 'methods.*.alpha_step=0.5'
#   awe-spec verify registry/results/rehearsal.csv --sample 5
# The paper's averages at 16 shots: zero-shot 68.05, lp 79.29, ft 80.49, tip-adapter-f 79.43,
# awe-lp 81.14, awe-ft 82.39.
# Compare the awe-*-pooled rows with those: they choose one alpha from all five seeds' shots, as the
# paper appears to. In awe-lp and awe-ft each seed has only its own shots, as a user would, and trails
# the oracle by more. The two kinds of row share all their trainings.
name: table4
backbones: [ViT-B-32/laion2b_s34b_b79k]
datasets:
  - imagenet
  - {name: caltech101, max_shots: 64}
  - oxford_pets
  - {name: stanford_cars, max_shots: 32}
  - flowers102
  - food101
  - {name: fgvc_aircraft, max_shots: 32}
  - {name: sun397, max_shots: 64}
  - {name: dtd, max_shots: 64}
  - eurosat
  - ucf101
protocol:
  shots: [1, 2, 4, 8, 16, 32, 64, 128]
  seeds: [1, 2, 3, 4, 5]
  short_classes: allow
methods:
  - zero-shot
  - lp
  - ft
  - {method: coop, shots: [1, 2, 4, 8, 16]}
  - {method: prograd, shots: [1, 2, 4, 8, 16]}
  - {method: clip-adapter, shots: [1, 2, 4, 8, 16]}
  - {method: tip-adapter, leave_one_out: false}  # the paper searches nothing
  - tip-adapter-f
  - awe-lp
  - awe-ft
  - {method: awe-lp, name: awe-lp-pooled, pool_seeds: true}
  - {method: awe-ft, name: awe-ft-pooled, pool_seeds: true}
  - wise-lp-oracle
  - wise-ft-oracle
