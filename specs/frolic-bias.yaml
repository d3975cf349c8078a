# awe-spec run specs/frolic-bias.yaml        or: dvc repro paper/dvc.yaml:frolic-bias
#
# Frolic's Table 4: ways to correct label bias. It has ImageNet too, which has no descriptions here.
# Cost: 4 PFLOP and 51 GB of downloads.
# It needs a GPU. `awe-spec plan` gives the time on your device.
# With ImageNet, its authors report averages of 65.4, 65.3, 69.3, 70.9 and 71.9, in the order below.
name: frolic-bias
backbones: [ViT-B-16/openai]
datasets: [oxford_pets, flowers102, fgvc_aircraft, dtd, eurosat, stanford_cars, food101, sun397, caltech101, ucf101]
methods:
  - zero-shot
  - {method: tde, class_text: descriptions}
  - {method: implicit, class_text: descriptions}
  - {method: frolic, class_text: descriptions}
  - {method: frolic-oracle, class_text: descriptions}
