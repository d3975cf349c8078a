stages:
  splits-imagenet:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset imagenet
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet
    - awe-spec splits specs/regularisation.yaml --dataset imagenet
    - awe-spec splits specs/robustness.yaml --dataset imagenet
    - awe-spec splits specs/table3.yaml --dataset imagenet
    - awe-spec splits specs/table4.yaml --dataset imagenet
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-imagenet.yaml
    - specs/regularisation.yaml
    - specs/robustness.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/imagenet:
        cache: false
        persist: true
  splits-caltech101:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset caltech101
    - awe-spec splits specs/frolic-ablation.yaml --dataset caltech101
    - awe-spec splits specs/frolic-bias.yaml --dataset caltech101
    - awe-spec splits specs/frolic.yaml --dataset caltech101
    - awe-spec splits specs/table3.yaml --dataset caltech101
    - awe-spec splits specs/table4.yaml --dataset caltech101
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/caltech101:
        cache: false
        persist: true
  splits-oxford_pets:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset oxford_pets
    - awe-spec splits specs/frolic-ablation.yaml --dataset oxford_pets
    - awe-spec splits specs/frolic-bias.yaml --dataset oxford_pets
    - awe-spec splits specs/frolic.yaml --dataset oxford_pets
    - awe-spec splits specs/table3.yaml --dataset oxford_pets
    - awe-spec splits specs/table4.yaml --dataset oxford_pets
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/oxford_pets:
        cache: false
        persist: true
  splits-stanford_cars:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset stanford_cars
    - awe-spec splits specs/frolic-ablation.yaml --dataset stanford_cars
    - awe-spec splits specs/frolic-bias.yaml --dataset stanford_cars
    - awe-spec splits specs/frolic.yaml --dataset stanford_cars
    - awe-spec splits specs/table3.yaml --dataset stanford_cars
    - awe-spec splits specs/table4.yaml --dataset stanford_cars
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/stanford_cars:
        cache: false
        persist: true
  splits-flowers102:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset flowers102
    - awe-spec splits specs/frolic-ablation.yaml --dataset flowers102
    - awe-spec splits specs/frolic-bias.yaml --dataset flowers102
    - awe-spec splits specs/frolic.yaml --dataset flowers102
    - awe-spec splits specs/table3.yaml --dataset flowers102
    - awe-spec splits specs/table4.yaml --dataset flowers102
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/flowers102:
        cache: false
        persist: true
  splits-food101:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset food101
    - awe-spec splits specs/frolic-ablation.yaml --dataset food101
    - awe-spec splits specs/frolic-bias.yaml --dataset food101
    - awe-spec splits specs/frolic.yaml --dataset food101
    - awe-spec splits specs/table3.yaml --dataset food101
    - awe-spec splits specs/table4.yaml --dataset food101
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/food101:
        cache: false
        persist: true
  splits-fgvc_aircraft:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/frolic-ablation.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/frolic-bias.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/frolic.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/table3.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/table4.yaml --dataset fgvc_aircraft
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/fgvc_aircraft:
        cache: false
        persist: true
  splits-sun397:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset sun397
    - awe-spec splits specs/frolic-ablation.yaml --dataset sun397
    - awe-spec splits specs/frolic-bias.yaml --dataset sun397
    - awe-spec splits specs/frolic.yaml --dataset sun397
    - awe-spec splits specs/table3.yaml --dataset sun397
    - awe-spec splits specs/table4.yaml --dataset sun397
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/sun397:
        cache: false
        persist: true
  splits-dtd:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset dtd
    - awe-spec splits specs/frolic-ablation.yaml --dataset dtd
    - awe-spec splits specs/frolic-bias.yaml --dataset dtd
    - awe-spec splits specs/frolic.yaml --dataset dtd
    - awe-spec splits specs/table3.yaml --dataset dtd
    - awe-spec splits specs/table4.yaml --dataset dtd
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/dtd:
        cache: false
        persist: true
  splits-eurosat:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset eurosat
    - awe-spec splits specs/eurosat-ft.yaml --dataset eurosat
    - awe-spec splits specs/eurosat.yaml --dataset eurosat
    - awe-spec splits specs/frolic-ablation.yaml --dataset eurosat
    - awe-spec splits specs/frolic-bias.yaml --dataset eurosat
    - awe-spec splits specs/frolic.yaml --dataset eurosat
    - awe-spec splits specs/table3.yaml --dataset eurosat
    - awe-spec splits specs/table4.yaml --dataset eurosat
    deps:
    - specs/alpha-rules.yaml
    - specs/eurosat-ft.yaml
    - specs/eurosat.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/eurosat:
        cache: false
        persist: true
  splits-ucf101:
    wdir: ..
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset ucf101
    - awe-spec splits specs/frolic-ablation.yaml --dataset ucf101
    - awe-spec splits specs/frolic-bias.yaml --dataset ucf101
    - awe-spec splits specs/frolic.yaml --dataset ucf101
    - awe-spec splits specs/table3.yaml --dataset ucf101
    - awe-spec splits specs/table4.yaml --dataset ucf101
    deps:
    - specs/alpha-rules.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    outs:
    - registry/splits/ucf101:
        cache: false
        persist: true
  splits-imagenet_v2:
    wdir: ..
    cmd:
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_v2
    - awe-spec splits specs/robustness.yaml --dataset imagenet_v2
    deps:
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_v2:
        cache: false
        persist: true
  splits-imagenet_sketch:
    wdir: ..
    cmd:
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_sketch
    - awe-spec splits specs/robustness.yaml --dataset imagenet_sketch
    deps:
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_sketch:
        cache: false
        persist: true
  splits-imagenet_a:
    wdir: ..
    cmd:
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_a
    - awe-spec splits specs/robustness.yaml --dataset imagenet_a
    deps:
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_a:
        cache: false
        persist: true
  splits-imagenet_r:
    wdir: ..
    cmd:
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_r
    - awe-spec splits specs/robustness.yaml --dataset imagenet_r
    deps:
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_r:
        cache: false
        persist: true
  splits-objectnet:
    wdir: ..
    cmd:
    - awe-spec splits specs/frolic-imagenet.yaml --dataset objectnet
    deps:
    - specs/frolic-imagenet.yaml
    outs:
    - registry/splits/objectnet:
        cache: false
        persist: true
  run-alpha-rules:
    wdir: ..
    cmd:
    - awe-spec run specs/alpha-rules.yaml --bundle
    - dvc add registry/bundles/alpha-rules
    deps:
    - specs/alpha-rules.yaml
    - registry/splits/imagenet
    - registry/splits/caltech101
    - registry/splits/oxford_pets
    - registry/splits/stanford_cars
    - registry/splits/flowers102
    - registry/splits/food101
    - registry/splits/fgvc_aircraft
    - registry/splits/sun397
    - registry/splits/dtd
    - registry/splits/eurosat
    - registry/splits/ucf101
    outs:
    - registry/results/alpha-rules.csv:
        cache: false
        persist: true
    - registry/results/alpha-rules.lock.json:
        cache: false
        persist: true
  alpha-rules:
    wdir: ..
    cmd: awe-spec report registry/results/alpha-rules.csv
    deps:
    - registry/results/alpha-rules.csv
    - registry/results/alpha-rules.lock.json
    outs:
    - registry/reports/alpha-rules:
        cache: false
    - registry/metrics/alpha-rules.json:
        cache: false
    - registry/plots/alpha-rules.json:
        cache: false
  run-eurosat-ft:
    wdir: ..
    cmd:
    - awe-spec run specs/eurosat-ft.yaml --bundle
    - dvc add registry/bundles/eurosat-ft
    deps:
    - specs/eurosat-ft.yaml
    - registry/splits/eurosat
    outs:
    - registry/results/eurosat-ft.csv:
        cache: false
        persist: true
    - registry/results/eurosat-ft.lock.json:
        cache: false
        persist: true
  eurosat-ft:
    wdir: ..
    cmd: awe-spec report registry/results/eurosat-ft.csv
    deps:
    - registry/results/eurosat-ft.csv
    - registry/results/eurosat-ft.lock.json
    outs:
    - registry/reports/eurosat-ft:
        cache: false
    - registry/metrics/eurosat-ft.json:
        cache: false
    - registry/plots/eurosat-ft.json:
        cache: false
  run-eurosat:
    wdir: ..
    cmd:
    - awe-spec run specs/eurosat.yaml --bundle
    - dvc add registry/bundles/eurosat
    deps:
    - specs/eurosat.yaml
    - registry/splits/eurosat
    outs:
    - registry/results/eurosat.csv:
        cache: false
        persist: true
    - registry/results/eurosat.lock.json:
        cache: false
        persist: true
  eurosat:
    wdir: ..
    cmd: awe-spec report registry/results/eurosat.csv
    deps:
    - registry/results/eurosat.csv
    - registry/results/eurosat.lock.json
    outs:
    - registry/reports/eurosat:
        cache: false
    - registry/metrics/eurosat.json:
        cache: false
    - registry/plots/eurosat.json:
        cache: false
  run-frolic-ablation:
    wdir: ..
    cmd:
    - awe-spec run specs/frolic-ablation.yaml --bundle
    - dvc add registry/bundles/frolic-ablation
    deps:
    - specs/frolic-ablation.yaml
    - registry/splits/oxford_pets
    - registry/splits/flowers102
    - registry/splits/fgvc_aircraft
    - registry/splits/dtd
    - registry/splits/eurosat
    - registry/splits/stanford_cars
    - registry/splits/food101
    - registry/splits/sun397
    - registry/splits/caltech101
    - registry/splits/ucf101
    outs:
    - registry/results/frolic-ablation.csv:
        cache: false
        persist: true
    - registry/results/frolic-ablation.lock.json:
        cache: false
        persist: true
  frolic-ablation:
    wdir: ..
    cmd: awe-spec report registry/results/frolic-ablation.csv
    deps:
    - registry/results/frolic-ablation.csv
    - registry/results/frolic-ablation.lock.json
    outs:
    - registry/reports/frolic-ablation:
        cache: false
    - registry/metrics/frolic-ablation.json:
        cache: false
    - registry/plots/frolic-ablation.json:
        cache: false
  run-frolic-bias:
    wdir: ..
    cmd:
    - awe-spec run specs/frolic-bias.yaml --bundle
    - dvc add registry/bundles/frolic-bias
    deps:
    - specs/frolic-bias.yaml
    - registry/splits/oxford_pets
    - registry/splits/flowers102
    - registry/splits/fgvc_aircraft
    - registry/splits/dtd
    - registry/splits/eurosat
    - registry/splits/stanford_cars
    - registry/splits/food101
    - registry/splits/sun397
    - registry/splits/caltech101
    - registry/splits/ucf101
    outs:
    - registry/results/frolic-bias.csv:
        cache: false
        persist: true
    - registry/results/frolic-bias.lock.json:
        cache: false
        persist: true
  frolic-bias:
    wdir: ..
    cmd: awe-spec report registry/results/frolic-bias.csv
    deps:
    - registry/results/frolic-bias.csv
    - registry/results/frolic-bias.lock.json
    outs:
    - registry/reports/frolic-bias:
        cache: false
    - registry/metrics/frolic-bias.json:
        cache: false
    - registry/plots/frolic-bias.json:
        cache: false
  run-frolic-imagenet:
    wdir: ..
    cmd:
    - awe-spec run specs/frolic-imagenet.yaml --bundle
    - dvc add registry/bundles/frolic-imagenet
    deps:
    - specs/frolic-imagenet.yaml
    - registry/splits/imagenet
    - registry/splits/imagenet_v2
    - registry/splits/imagenet_sketch
    - registry/splits/imagenet_a
    - registry/splits/imagenet_r
    - registry/splits/objectnet
    outs:
    - registry/results/frolic-imagenet.csv:
        cache: false
        persist: true
    - registry/results/frolic-imagenet.lock.json:
        cache: false
        persist: true
  frolic-imagenet:
    wdir: ..
    cmd: awe-spec report registry/results/frolic-imagenet.csv
    deps:
    - registry/results/frolic-imagenet.csv
    - registry/results/frolic-imagenet.lock.json
    outs:
    - registry/reports/frolic-imagenet:
        cache: false
    - registry/metrics/frolic-imagenet.json:
        cache: false
    - registry/plots/frolic-imagenet.json:
        cache: false
  run-frolic:
    wdir: ..
    cmd:
    - awe-spec run specs/frolic.yaml --bundle
    - dvc add registry/bundles/frolic
    deps:
    - specs/frolic.yaml
    - registry/splits/oxford_pets
    - registry/splits/flowers102
    - registry/splits/fgvc_aircraft
    - registry/splits/dtd
    - registry/splits/eurosat
    - registry/splits/stanford_cars
    - registry/splits/food101
    - registry/splits/sun397
    - registry/splits/caltech101
    - registry/splits/ucf101
    outs:
    - registry/results/frolic.csv:
        cache: false
        persist: true
    - registry/results/frolic.lock.json:
        cache: false
        persist: true
  frolic:
    wdir: ..
    cmd: awe-spec report registry/results/frolic.csv
    deps:
    - registry/results/frolic.csv
    - registry/results/frolic.lock.json
    outs:
    - registry/reports/frolic:
        cache: false
    - registry/metrics/frolic.json:
        cache: false
    - registry/plots/frolic.json:
        cache: false
  run-regularisation:
    wdir: ..
    cmd:
    - awe-spec run specs/regularisation.yaml --bundle
    - dvc add registry/bundles/regularisation
    deps:
    - specs/regularisation.yaml
    - registry/splits/imagenet
    outs:
    - registry/results/regularisation.csv:
        cache: false
        persist: true
    - registry/results/regularisation.lock.json:
        cache: false
        persist: true
  regularisation:
    wdir: ..
    cmd: awe-spec report registry/results/regularisation.csv
    deps:
    - registry/results/regularisation.csv
    - registry/results/regularisation.lock.json
    outs:
    - registry/reports/regularisation:
        cache: false
    - registry/metrics/regularisation.json:
        cache: false
    - registry/plots/regularisation.json:
        cache: false
  run-robustness:
    wdir: ..
    cmd:
    - awe-spec run specs/robustness.yaml --bundle
    - dvc add registry/bundles/robustness
    deps:
    - specs/robustness.yaml
    - registry/splits/imagenet
    - registry/splits/imagenet_v2
    - registry/splits/imagenet_sketch
    - registry/splits/imagenet_a
    - registry/splits/imagenet_r
    outs:
    - registry/results/robustness.csv:
        cache: false
        persist: true
    - registry/results/robustness.lock.json:
        cache: false
        persist: true
  robustness:
    wdir: ..
    cmd: awe-spec report registry/results/robustness.csv
    deps:
    - registry/results/robustness.csv
    - registry/results/robustness.lock.json
    outs:
    - registry/reports/robustness:
        cache: false
    - registry/metrics/robustness.json:
        cache: false
    - registry/plots/robustness.json:
        cache: false
  run-table3:
    wdir: ..
    cmd:
    - awe-spec run specs/table3.yaml --bundle
    - dvc add registry/bundles/table3
    deps:
    - specs/table3.yaml
    - registry/splits/imagenet
    - registry/splits/caltech101
    - registry/splits/oxford_pets
    - registry/splits/stanford_cars
    - registry/splits/flowers102
    - registry/splits/food101
    - registry/splits/fgvc_aircraft
    - registry/splits/sun397
    - registry/splits/dtd
    - registry/splits/eurosat
    - registry/splits/ucf101
    outs:
    - registry/results/table3.csv:
        cache: false
        persist: true
    - registry/results/table3.lock.json:
        cache: false
        persist: true
  table3:
    wdir: ..
    cmd: awe-spec report registry/results/table3.csv
    deps:
    - registry/results/table3.csv
    - registry/results/table3.lock.json
    outs:
    - registry/reports/table3:
        cache: false
    - registry/metrics/table3.json:
        cache: false
    - registry/plots/table3.json:
        cache: false
  run-table4:
    wdir: ..
    cmd:
    - awe-spec run specs/table4.yaml --bundle
    - dvc add registry/bundles/table4
    deps:
    - specs/table4.yaml
    - registry/splits/imagenet
    - registry/splits/caltech101
    - registry/splits/oxford_pets
    - registry/splits/stanford_cars
    - registry/splits/flowers102
    - registry/splits/food101
    - registry/splits/fgvc_aircraft
    - registry/splits/sun397
    - registry/splits/dtd
    - registry/splits/eurosat
    - registry/splits/ucf101
    outs:
    - registry/results/table4.csv:
        cache: false
        persist: true
    - registry/results/table4.lock.json:
        cache: false
        persist: true
  table4:
    wdir: ..
    cmd: awe-spec report registry/results/table4.csv
    deps:
    - registry/results/table4.csv
    - registry/results/table4.lock.json
    outs:
    - registry/reports/table4:
        cache: false
    - registry/metrics/table4.json:
        cache: false
    - registry/plots/table4.json:
        cache: false
