stages:
  splits-digits:
    cmd:
    - awe-spec splits specs/quickstart.yaml --dataset digits
    deps:
    - specs/quickstart.yaml
    outs:
    - registry/splits/digits:
        cache: false
        persist: true
  status-quickstart:
    cmd: awe-spec status specs/quickstart.yaml --stamp registry/status/quickstart.txt
    always_changed: true
    deps:
    - specs/quickstart.yaml
    outs:
    - registry/status/quickstart.txt:
        cache: false
        persist: true
  run-quickstart:
    cmd:
    - awe-spec run specs/quickstart.yaml --bundle
    - dvc add registry/bundles/quickstart
    deps:
    - specs/quickstart.yaml
    - registry/status/quickstart.txt
    - registry/splits/digits
    outs:
    - registry/results/quickstart.csv:
        cache: false
        persist: true
    - registry/results/quickstart.lock.json:
        cache: false
        persist: true
  quickstart:
    cmd: awe-spec report registry/results/quickstart.csv
    deps:
    - registry/results/quickstart.csv
    - registry/results/quickstart.lock.json
    outs:
    - registry/reports/quickstart:
        cache: false
    - registry/metrics/quickstart.json:
        cache: false
    - registry/plots/quickstart.json:
        cache: false
metrics:
- registry/metrics
plots:
- registry/plots:
    template: registry/plot-template.json
