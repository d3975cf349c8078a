stages:
  splits-imagenet:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset imagenet
    - awe-spec splits specs/base-to-new.yaml --dataset imagenet
    - awe-spec splits specs/cross-dataset.yaml --dataset imagenet
    - awe-spec splits specs/domain-generalisation.yaml --dataset imagenet
    - awe-spec splits specs/few-shot.yaml --dataset imagenet
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet
    - awe-spec splits specs/frolic.yaml --dataset imagenet
    - awe-spec splits specs/regularisation.yaml --dataset imagenet
    - awe-spec splits specs/robustness.yaml --dataset imagenet
    - awe-spec splits specs/table3.yaml --dataset imagenet
    - awe-spec splits specs/table4.yaml --dataset imagenet
    - awe-spec splits specs/test-time.yaml --dataset imagenet
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/domain-generalisation.yaml
    - specs/few-shot.yaml
    - specs/frolic-imagenet.yaml
    - specs/frolic.yaml
    - specs/regularisation.yaml
    - specs/robustness.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/imagenet:
        cache: false
        persist: true
    wdir: ..
  splits-caltech101:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset caltech101
    - awe-spec splits specs/base-to-new.yaml --dataset caltech101
    - awe-spec splits specs/cross-dataset.yaml --dataset caltech101
    - awe-spec splits specs/few-shot.yaml --dataset caltech101
    - awe-spec splits specs/frolic-ablation.yaml --dataset caltech101
    - awe-spec splits specs/frolic-bias.yaml --dataset caltech101
    - awe-spec splits specs/frolic.yaml --dataset caltech101
    - awe-spec splits specs/table3.yaml --dataset caltech101
    - awe-spec splits specs/table4.yaml --dataset caltech101
    - awe-spec splits specs/test-time.yaml --dataset caltech101
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/caltech101:
        cache: false
        persist: true
    wdir: ..
  splits-oxford_pets:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset oxford_pets
    - awe-spec splits specs/base-to-new.yaml --dataset oxford_pets
    - awe-spec splits specs/cross-dataset.yaml --dataset oxford_pets
    - awe-spec splits specs/few-shot.yaml --dataset oxford_pets
    - awe-spec splits specs/frolic-ablation.yaml --dataset oxford_pets
    - awe-spec splits specs/frolic-bias.yaml --dataset oxford_pets
    - awe-spec splits specs/frolic.yaml --dataset oxford_pets
    - awe-spec splits specs/table3.yaml --dataset oxford_pets
    - awe-spec splits specs/table4.yaml --dataset oxford_pets
    - awe-spec splits specs/test-time.yaml --dataset oxford_pets
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/oxford_pets:
        cache: false
        persist: true
    wdir: ..
  splits-stanford_cars:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset stanford_cars
    - awe-spec splits specs/base-to-new.yaml --dataset stanford_cars
    - awe-spec splits specs/cross-dataset.yaml --dataset stanford_cars
    - awe-spec splits specs/few-shot.yaml --dataset stanford_cars
    - awe-spec splits specs/frolic-ablation.yaml --dataset stanford_cars
    - awe-spec splits specs/frolic-bias.yaml --dataset stanford_cars
    - awe-spec splits specs/frolic.yaml --dataset stanford_cars
    - awe-spec splits specs/table3.yaml --dataset stanford_cars
    - awe-spec splits specs/table4.yaml --dataset stanford_cars
    - awe-spec splits specs/test-time.yaml --dataset stanford_cars
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/stanford_cars:
        cache: false
        persist: true
    wdir: ..
  splits-flowers102:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset flowers102
    - awe-spec splits specs/base-to-new.yaml --dataset flowers102
    - awe-spec splits specs/cross-dataset.yaml --dataset flowers102
    - awe-spec splits specs/few-shot.yaml --dataset flowers102
    - awe-spec splits specs/frolic-ablation.yaml --dataset flowers102
    - awe-spec splits specs/frolic-bias.yaml --dataset flowers102
    - awe-spec splits specs/frolic.yaml --dataset flowers102
    - awe-spec splits specs/table3.yaml --dataset flowers102
    - awe-spec splits specs/table4.yaml --dataset flowers102
    - awe-spec splits specs/test-time.yaml --dataset flowers102
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/flowers102:
        cache: false
        persist: true
    wdir: ..
  splits-food101:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset food101
    - awe-spec splits specs/base-to-new.yaml --dataset food101
    - awe-spec splits specs/cross-dataset.yaml --dataset food101
    - awe-spec splits specs/few-shot.yaml --dataset food101
    - awe-spec splits specs/frolic-ablation.yaml --dataset food101
    - awe-spec splits specs/frolic-bias.yaml --dataset food101
    - awe-spec splits specs/frolic.yaml --dataset food101
    - awe-spec splits specs/table3.yaml --dataset food101
    - awe-spec splits specs/table4.yaml --dataset food101
    - awe-spec splits specs/test-time.yaml --dataset food101
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/food101:
        cache: false
        persist: true
    wdir: ..
  splits-fgvc_aircraft:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/base-to-new.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/cross-dataset.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/few-shot.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/frolic-ablation.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/frolic-bias.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/frolic.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/table3.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/table4.yaml --dataset fgvc_aircraft
    - awe-spec splits specs/test-time.yaml --dataset fgvc_aircraft
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/fgvc_aircraft:
        cache: false
        persist: true
    wdir: ..
  splits-sun397:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset sun397
    - awe-spec splits specs/base-to-new.yaml --dataset sun397
    - awe-spec splits specs/cross-dataset.yaml --dataset sun397
    - awe-spec splits specs/few-shot.yaml --dataset sun397
    - awe-spec splits specs/frolic-ablation.yaml --dataset sun397
    - awe-spec splits specs/frolic-bias.yaml --dataset sun397
    - awe-spec splits specs/frolic.yaml --dataset sun397
    - awe-spec splits specs/table3.yaml --dataset sun397
    - awe-spec splits specs/table4.yaml --dataset sun397
    - awe-spec splits specs/test-time.yaml --dataset sun397
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/sun397:
        cache: false
        persist: true
    wdir: ..
  splits-dtd:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset dtd
    - awe-spec splits specs/base-to-new.yaml --dataset dtd
    - awe-spec splits specs/cross-dataset.yaml --dataset dtd
    - awe-spec splits specs/few-shot.yaml --dataset dtd
    - awe-spec splits specs/frolic-ablation.yaml --dataset dtd
    - awe-spec splits specs/frolic-bias.yaml --dataset dtd
    - awe-spec splits specs/frolic.yaml --dataset dtd
    - awe-spec splits specs/table3.yaml --dataset dtd
    - awe-spec splits specs/table4.yaml --dataset dtd
    - awe-spec splits specs/test-time.yaml --dataset dtd
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/dtd:
        cache: false
        persist: true
    wdir: ..
  splits-eurosat:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset eurosat
    - awe-spec splits specs/base-to-new.yaml --dataset eurosat
    - awe-spec splits specs/cross-dataset.yaml --dataset eurosat
    - awe-spec splits specs/eurosat-ft.yaml --dataset eurosat
    - awe-spec splits specs/eurosat.yaml --dataset eurosat
    - awe-spec splits specs/few-shot.yaml --dataset eurosat
    - awe-spec splits specs/frolic-ablation.yaml --dataset eurosat
    - awe-spec splits specs/frolic-bias.yaml --dataset eurosat
    - awe-spec splits specs/frolic.yaml --dataset eurosat
    - awe-spec splits specs/table3.yaml --dataset eurosat
    - awe-spec splits specs/table4.yaml --dataset eurosat
    - awe-spec splits specs/test-time.yaml --dataset eurosat
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/eurosat-ft.yaml
    - specs/eurosat.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/eurosat:
        cache: false
        persist: true
    wdir: ..
  splits-ucf101:
    cmd:
    - awe-spec splits specs/alpha-rules.yaml --dataset ucf101
    - awe-spec splits specs/base-to-new.yaml --dataset ucf101
    - awe-spec splits specs/cross-dataset.yaml --dataset ucf101
    - awe-spec splits specs/few-shot.yaml --dataset ucf101
    - awe-spec splits specs/frolic-ablation.yaml --dataset ucf101
    - awe-spec splits specs/frolic-bias.yaml --dataset ucf101
    - awe-spec splits specs/frolic.yaml --dataset ucf101
    - awe-spec splits specs/table3.yaml --dataset ucf101
    - awe-spec splits specs/table4.yaml --dataset ucf101
    - awe-spec splits specs/test-time.yaml --dataset ucf101
    deps:
    - specs/alpha-rules.yaml
    - specs/base-to-new.yaml
    - specs/cross-dataset.yaml
    - specs/few-shot.yaml
    - specs/frolic-ablation.yaml
    - specs/frolic-bias.yaml
    - specs/frolic.yaml
    - specs/table3.yaml
    - specs/table4.yaml
    - specs/test-time.yaml
    outs:
    - registry/splits/ucf101:
        cache: false
        persist: true
    wdir: ..
  splits-imagenet_v2:
    cmd:
    - awe-spec splits specs/domain-generalisation.yaml --dataset imagenet_v2
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_v2
    - awe-spec splits specs/robustness.yaml --dataset imagenet_v2
    deps:
    - specs/domain-generalisation.yaml
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_v2:
        cache: false
        persist: true
    wdir: ..
  splits-imagenet_sketch:
    cmd:
    - awe-spec splits specs/domain-generalisation.yaml --dataset imagenet_sketch
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_sketch
    - awe-spec splits specs/robustness.yaml --dataset imagenet_sketch
    deps:
    - specs/domain-generalisation.yaml
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_sketch:
        cache: false
        persist: true
    wdir: ..
  splits-imagenet_a:
    cmd:
    - awe-spec splits specs/domain-generalisation.yaml --dataset imagenet_a
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_a
    - awe-spec splits specs/robustness.yaml --dataset imagenet_a
    deps:
    - specs/domain-generalisation.yaml
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_a:
        cache: false
        persist: true
    wdir: ..
  splits-imagenet_r:
    cmd:
    - awe-spec splits specs/domain-generalisation.yaml --dataset imagenet_r
    - awe-spec splits specs/frolic-imagenet.yaml --dataset imagenet_r
    - awe-spec splits specs/robustness.yaml --dataset imagenet_r
    deps:
    - specs/domain-generalisation.yaml
    - specs/frolic-imagenet.yaml
    - specs/robustness.yaml
    outs:
    - registry/splits/imagenet_r:
        cache: false
        persist: true
    wdir: ..
  splits-objectnet:
    cmd:
    - awe-spec splits specs/frolic-imagenet.yaml --dataset objectnet
    deps:
    - specs/frolic-imagenet.yaml
    outs:
    - registry/splits/objectnet:
        cache: false
        persist: true
    wdir: ..
  status-alpha-rules:
    cmd: awe-spec status specs/alpha-rules.yaml --stamp registry/status/alpha-rules.txt
    always_changed: true
    deps:
    - specs/alpha-rules.yaml
    outs:
    - registry/status/alpha-rules.txt:
        cache: false
        persist: true
    wdir: ..
  run-alpha-rules:
    cmd:
    - awe-spec run specs/alpha-rules.yaml --bundle
    - dvc add registry/bundles/alpha-rules
    deps:
    - specs/alpha-rules.yaml
    - registry/status/alpha-rules.txt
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
    wdir: ..
  alpha-rules:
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
    wdir: ..
  status-base-to-new:
    cmd: awe-spec status specs/base-to-new.yaml --stamp registry/status/base-to-new.txt
    always_changed: true
    deps:
    - specs/base-to-new.yaml
    outs:
    - registry/status/base-to-new.txt:
        cache: false
        persist: true
    wdir: ..
  run-base-to-new:
    cmd:
    - awe-spec run specs/base-to-new.yaml --bundle
    - dvc add registry/bundles/base-to-new
    deps:
    - specs/base-to-new.yaml
    - registry/status/base-to-new.txt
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
    - registry/results/base-to-new.csv:
        cache: false
        persist: true
    - registry/results/base-to-new.lock.json:
        cache: false
        persist: true
    wdir: ..
  base-to-new:
    cmd: awe-spec report registry/results/base-to-new.csv
    deps:
    - registry/results/base-to-new.csv
    - registry/results/base-to-new.lock.json
    outs:
    - registry/reports/base-to-new:
        cache: false
    - registry/metrics/base-to-new.json:
        cache: false
    - registry/plots/base-to-new.json:
        cache: false
    wdir: ..
  status-cross-dataset:
    cmd: awe-spec status specs/cross-dataset.yaml --stamp registry/status/cross-dataset.txt
    always_changed: true
    deps:
    - specs/cross-dataset.yaml
    outs:
    - registry/status/cross-dataset.txt:
        cache: false
        persist: true
    wdir: ..
  run-cross-dataset:
    cmd:
    - awe-spec run specs/cross-dataset.yaml --bundle
    - dvc add registry/bundles/cross-dataset
    deps:
    - specs/cross-dataset.yaml
    - registry/status/cross-dataset.txt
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
    - registry/results/cross-dataset.csv:
        cache: false
        persist: true
    - registry/results/cross-dataset.lock.json:
        cache: false
        persist: true
    wdir: ..
  cross-dataset:
    cmd: awe-spec report registry/results/cross-dataset.csv
    deps:
    - registry/results/cross-dataset.csv
    - registry/results/cross-dataset.lock.json
    outs:
    - registry/reports/cross-dataset:
        cache: false
    - registry/metrics/cross-dataset.json:
        cache: false
    - registry/plots/cross-dataset.json:
        cache: false
    wdir: ..
  status-domain-generalisation:
    cmd: awe-spec status specs/domain-generalisation.yaml --stamp registry/status/domain-generalisation.txt
    always_changed: true
    deps:
    - specs/domain-generalisation.yaml
    outs:
    - registry/status/domain-generalisation.txt:
        cache: false
        persist: true
    wdir: ..
  run-domain-generalisation:
    cmd:
    - awe-spec run specs/domain-generalisation.yaml --bundle
    - dvc add registry/bundles/domain-generalisation
    deps:
    - specs/domain-generalisation.yaml
    - registry/status/domain-generalisation.txt
    - registry/splits/imagenet
    - registry/splits/imagenet_v2
    - registry/splits/imagenet_sketch
    - registry/splits/imagenet_a
    - registry/splits/imagenet_r
    outs:
    - registry/results/domain-generalisation.csv:
        cache: false
        persist: true
    - registry/results/domain-generalisation.lock.json:
        cache: false
        persist: true
    wdir: ..
  domain-generalisation:
    cmd: awe-spec report registry/results/domain-generalisation.csv
    deps:
    - registry/results/domain-generalisation.csv
    - registry/results/domain-generalisation.lock.json
    outs:
    - registry/reports/domain-generalisation:
        cache: false
    - registry/metrics/domain-generalisation.json:
        cache: false
    - registry/plots/domain-generalisation.json:
        cache: false
    wdir: ..
  status-eurosat-ft:
    cmd: awe-spec status specs/eurosat-ft.yaml --stamp registry/status/eurosat-ft.txt
    always_changed: true
    deps:
    - specs/eurosat-ft.yaml
    outs:
    - registry/status/eurosat-ft.txt:
        cache: false
        persist: true
    wdir: ..
  run-eurosat-ft:
    cmd:
    - awe-spec run specs/eurosat-ft.yaml --bundle
    - dvc add registry/bundles/eurosat-ft
    deps:
    - specs/eurosat-ft.yaml
    - registry/status/eurosat-ft.txt
    - registry/splits/eurosat
    outs:
    - registry/results/eurosat-ft.csv:
        cache: false
        persist: true
    - registry/results/eurosat-ft.lock.json:
        cache: false
        persist: true
    wdir: ..
  eurosat-ft:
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
    wdir: ..
  status-eurosat:
    cmd: awe-spec status specs/eurosat.yaml --stamp registry/status/eurosat.txt
    always_changed: true
    deps:
    - specs/eurosat.yaml
    outs:
    - registry/status/eurosat.txt:
        cache: false
        persist: true
    wdir: ..
  run-eurosat:
    cmd:
    - awe-spec run specs/eurosat.yaml --bundle
    - dvc add registry/bundles/eurosat
    deps:
    - specs/eurosat.yaml
    - registry/status/eurosat.txt
    - registry/splits/eurosat
    outs:
    - registry/results/eurosat.csv:
        cache: false
        persist: true
    - registry/results/eurosat.lock.json:
        cache: false
        persist: true
    wdir: ..
  eurosat:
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
    wdir: ..
  status-few-shot:
    cmd: awe-spec status specs/few-shot.yaml --stamp registry/status/few-shot.txt
    always_changed: true
    deps:
    - specs/few-shot.yaml
    outs:
    - registry/status/few-shot.txt:
        cache: false
        persist: true
    wdir: ..
  run-few-shot:
    cmd:
    - awe-spec run specs/few-shot.yaml --bundle
    - dvc add registry/bundles/few-shot
    deps:
    - specs/few-shot.yaml
    - registry/status/few-shot.txt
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
    - registry/results/few-shot.csv:
        cache: false
        persist: true
    - registry/results/few-shot.lock.json:
        cache: false
        persist: true
    wdir: ..
  few-shot:
    cmd: awe-spec report registry/results/few-shot.csv
    deps:
    - registry/results/few-shot.csv
    - registry/results/few-shot.lock.json
    outs:
    - registry/reports/few-shot:
        cache: false
    - registry/metrics/few-shot.json:
        cache: false
    - registry/plots/few-shot.json:
        cache: false
    wdir: ..
  status-frolic-ablation:
    cmd: awe-spec status specs/frolic-ablation.yaml --stamp registry/status/frolic-ablation.txt
    always_changed: true
    deps:
    - specs/frolic-ablation.yaml
    outs:
    - registry/status/frolic-ablation.txt:
        cache: false
        persist: true
    wdir: ..
  run-frolic-ablation:
    cmd:
    - awe-spec run specs/frolic-ablation.yaml --bundle
    - dvc add registry/bundles/frolic-ablation
    deps:
    - specs/frolic-ablation.yaml
    - registry/status/frolic-ablation.txt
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
    wdir: ..
  frolic-ablation:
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
    wdir: ..
  status-frolic-bias:
    cmd: awe-spec status specs/frolic-bias.yaml --stamp registry/status/frolic-bias.txt
    always_changed: true
    deps:
    - specs/frolic-bias.yaml
    outs:
    - registry/status/frolic-bias.txt:
        cache: false
        persist: true
    wdir: ..
  run-frolic-bias:
    cmd:
    - awe-spec run specs/frolic-bias.yaml --bundle
    - dvc add registry/bundles/frolic-bias
    deps:
    - specs/frolic-bias.yaml
    - registry/status/frolic-bias.txt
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
    wdir: ..
  frolic-bias:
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
    wdir: ..
  status-frolic-imagenet:
    cmd: awe-spec status specs/frolic-imagenet.yaml --stamp registry/status/frolic-imagenet.txt
    always_changed: true
    deps:
    - specs/frolic-imagenet.yaml
    outs:
    - registry/status/frolic-imagenet.txt:
        cache: false
        persist: true
    wdir: ..
  run-frolic-imagenet:
    cmd:
    - awe-spec run specs/frolic-imagenet.yaml --bundle
    - dvc add registry/bundles/frolic-imagenet
    deps:
    - specs/frolic-imagenet.yaml
    - registry/status/frolic-imagenet.txt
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
    wdir: ..
  frolic-imagenet:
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
    wdir: ..
  status-frolic:
    cmd: awe-spec status specs/frolic.yaml --stamp registry/status/frolic.txt
    always_changed: true
    deps:
    - specs/frolic.yaml
    outs:
    - registry/status/frolic.txt:
        cache: false
        persist: true
    wdir: ..
  run-frolic:
    cmd:
    - awe-spec run specs/frolic.yaml --bundle
    - dvc add registry/bundles/frolic
    deps:
    - specs/frolic.yaml
    - registry/status/frolic.txt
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
    - registry/splits/imagenet
    outs:
    - registry/results/frolic.csv:
        cache: false
        persist: true
    - registry/results/frolic.lock.json:
        cache: false
        persist: true
    wdir: ..
  frolic:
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
    wdir: ..
  status-regularisation:
    cmd: awe-spec status specs/regularisation.yaml --stamp registry/status/regularisation.txt
    always_changed: true
    deps:
    - specs/regularisation.yaml
    outs:
    - registry/status/regularisation.txt:
        cache: false
        persist: true
    wdir: ..
  run-regularisation:
    cmd:
    - awe-spec run specs/regularisation.yaml --bundle
    - dvc add registry/bundles/regularisation
    deps:
    - specs/regularisation.yaml
    - registry/status/regularisation.txt
    - registry/splits/imagenet
    outs:
    - registry/results/regularisation.csv:
        cache: false
        persist: true
    - registry/results/regularisation.lock.json:
        cache: false
        persist: true
    wdir: ..
  regularisation:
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
    wdir: ..
  status-robustness:
    cmd: awe-spec status specs/robustness.yaml --stamp registry/status/robustness.txt
    always_changed: true
    deps:
    - specs/robustness.yaml
    outs:
    - registry/status/robustness.txt:
        cache: false
        persist: true
    wdir: ..
  run-robustness:
    cmd:
    - awe-spec run specs/robustness.yaml --bundle
    - dvc add registry/bundles/robustness
    deps:
    - specs/robustness.yaml
    - registry/status/robustness.txt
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
    wdir: ..
  robustness:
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
    wdir: ..
  status-table3:
    cmd: awe-spec status specs/table3.yaml --stamp registry/status/table3.txt
    always_changed: true
    deps:
    - specs/table3.yaml
    outs:
    - registry/status/table3.txt:
        cache: false
        persist: true
    wdir: ..
  run-table3:
    cmd:
    - awe-spec run specs/table3.yaml --bundle
    - dvc add registry/bundles/table3
    deps:
    - specs/table3.yaml
    - registry/status/table3.txt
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
    wdir: ..
  table3:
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
    wdir: ..
  status-table4:
    cmd: awe-spec status specs/table4.yaml --stamp registry/status/table4.txt
    always_changed: true
    deps:
    - specs/table4.yaml
    outs:
    - registry/status/table4.txt:
        cache: false
        persist: true
    wdir: ..
  run-table4:
    cmd:
    - awe-spec run specs/table4.yaml --bundle
    - dvc add registry/bundles/table4
    deps:
    - specs/table4.yaml
    - registry/status/table4.txt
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
    wdir: ..
  table4:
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
    wdir: ..
  status-test-time:
    cmd: awe-spec status specs/test-time.yaml --stamp registry/status/test-time.txt
    always_changed: true
    deps:
    - specs/test-time.yaml
    outs:
    - registry/status/test-time.txt:
        cache: false
        persist: true
    wdir: ..
  run-test-time:
    cmd:
    - awe-spec run specs/test-time.yaml --bundle
    - dvc add registry/bundles/test-time
    deps:
    - specs/test-time.yaml
    - registry/status/test-time.txt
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
    - registry/splits/imagenet
    outs:
    - registry/results/test-time.csv:
        cache: false
        persist: true
    - registry/results/test-time.lock.json:
        cache: false
        persist: true
    wdir: ..
  test-time:
    cmd: awe-spec report registry/results/test-time.csv
    deps:
    - registry/results/test-time.csv
    - registry/results/test-time.lock.json
    outs:
    - registry/reports/test-time:
        cache: false
    - registry/metrics/test-time.json:
        cache: false
    - registry/plots/test-time.json:
        cache: false
    wdir: ..
