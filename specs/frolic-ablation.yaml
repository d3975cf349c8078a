# awe-spec run specs/frolic-ablation.yaml        or: dvc repro paper/dvc.yaml:frolic-ablation
#
# Frolic's Table 3, on its ten datasets: the stages, one at a time.
# Cost: 16 PFLOP and 51 GB of downloads.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# Its authors report averages of 65.1, 68.4, 68.8, 66.3, 70.4 and 71.1 on ViT-B/16, in the order below.
name: frolic-ablation
backbones: [ViT-B-16/openai, ViT-L-14/openai]
datasets: [oxford_pets, flowers102, fgvc_aircraft, dtd, eurosat, stanford_cars, food101, sun397, caltech101, ucf101]
methods:
  - zero-shot
  - {method: frolic, name: debiased, class_text: descriptions, scores: clip}
  - {method: frolic, name: gaussian, class_text: descriptions, scores: gaussian, debias: false}
  - {method: frolic, name: summed, class_text: descriptions, scores: sum, debias: false}
  - {method: frolic, name: matched, class_text: descriptions, debias: false}
  - {method: frolic, class_text: descriptions}
