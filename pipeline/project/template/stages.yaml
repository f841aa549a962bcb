# `check` validates params.yaml and writes one plan per stage: its settings, and fingerprints of
# its code and of the local files that it reads. A stage reruns when its plan or its inputs change.
# Python's -P keeps a pipeline.py of your own from hiding the package.
vars:
  - modalities: {}

stages:
  check:
    cmd: python -P -m pipeline stage check
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/plans

  download:
    cmd: python -P -m pipeline stage download
    deps:
      - data/plans/download.json
    outs:
      - data/raw

  prepare:
    cmd: python -P -m pipeline stage prepare
    deps:
      - data/plans/prepare.json
      - data/raw/interactions.parquet
      - data/raw/items.parquet
    outs:
      - data/prepared

  images:
    cmd: python -P -m pipeline stage images
    deps:
      - data/plans/images.json
      - data/prepared/inputs/visual.parquet
      - data/raw/pictures
    outs:
      - data/images

  split:
    cmd: python -P -m pipeline stage split
    deps:
      - data/plans/split.json
      - data/prepared/screened
      - data/prepared/inputs/visual.parquet
      - data/images
    outs:
      - data/split

  # Where a modality lists several encoders, they encode a sample, and only the winner goes on.
  race:
    cmd: python -P -m pipeline stage race
    deps:
      - data/plans/race.json
      - data/prepared/inputs
      - data/prepared/item_order.parquet
      - data/images
      - data/split/train.parquet
      - data/split/validation.parquet
    outs:
      - data/race
      - data/races.json

  extract_visual:
    cmd: python -P -m pipeline stage extract visual
    deps:
      - data/plans/extract_visual.json
      - data/race/visual.json
      - data/prepared/item_ids.parquet
      - data/prepared/item_order.parquet
      - data/prepared/inputs/visual.parquet
      - data/images
    outs:
      - data/features/visual.parquet
      - data/features/visual.json

  extract_textual:
    cmd: python -P -m pipeline stage extract textual
    deps:
      - data/plans/extract_textual.json
      - data/race/textual.json
      - data/prepared/item_ids.parquet
      - data/prepared/item_order.parquet
      - data/prepared/inputs/textual.parquet
    outs:
      - data/features/textual.parquet
      - data/features/textual.json

  extract_audio:
    cmd: python -P -m pipeline stage extract audio
    deps:
      - data/plans/extract_audio.json
      - data/race/audio.json
      - data/prepared/item_ids.parquet
      - data/prepared/item_order.parquet
      - data/prepared/inputs/audio.parquet
    outs:
      - data/features/audio.parquet
      - data/features/audio.json

  extract_attributes:
    cmd: python -P -m pipeline stage extract attributes
    deps:
      - data/plans/extract_attributes.json
      - data/race/attributes.json
      - data/prepared/item_ids.parquet
      - data/prepared/item_order.parquet
      - data/prepared/inputs/attributes.parquet
    outs:
      - data/features/attributes.parquet
      - data/features/attributes.json

  extract:
    foreach: ${modalities}
    do:
      cmd: python -P -m pipeline stage extract ${key}
      deps:
        - data/plans/extract_${key}.json
        - data/race/${key}.json
        - data/prepared/item_ids.parquet
        - data/prepared/item_order.parquet
        - data/prepared/inputs/${key}.parquet
      outs:
        - data/features/${key}.parquet
        - data/features/${key}.json

  # One digest per model of the features that it reads, so that content-free models never retrain.
  content:
    cmd: python -P -m pipeline stage content
    deps:
      - data/plans/content.json
      - data/features
      - data/prepared/inputs
    outs:
      - data/content

  # What each modality is worth, for new items and for known ones, without training.
  probe:
    cmd: python -P -m pipeline stage probe
    deps:
      - data/plans/probe.json
      - data/features
      - data/prepared/inputs
      - data/images
      - data/split/train.parquet
      - data/split/validation.parquet
    outs:
      - data/probe.json

  # The rating track. It reads the data itself, so that `dvc repro ratings` runs no other stage.
  ratings:
    cmd: python -P -m pipeline stage ratings
    deps:
      - data/plans/ratings.json
    outs:
      - report/ratings
    metrics:
      - ratings.json:
          cache: false

  train:
    foreach: ${models}
    do:
      cmd: python -P -m pipeline stage train ${item}
      deps:
        - data/plans/train/${item}.json
        - data/content/${item}.json
        - data/split/known
        - data/split/users.parquet
      outs:
        - data/runs/${item}

  evaluate:
    cmd: python -P -m pipeline stage evaluate
    deps:
      - data/plans/evaluate.json
      - data/prepared
      - data/images
      - data/split
      - data/features
      - data/probe.json
      - data/races.json
      - data/runs
    outs:
      - data/evaluation
      - data/per_user.parquet
      - data/plots
      - costs.json
      # DVC's run cache passes over a stage with such files, so no costly stage may have one.
      - answer.json:
          cache: false
      - gains.json:
          cache: false
    metrics:
      - metrics.json:
          cache: false

  report:
    cmd: python -P -m pipeline stage report
    deps:
      - data/plans/report.json
      - data/evaluation
      - data/per_user.parquet
    outs:
      - report/index.html
      - report/tables

plots:
  - data/plots/leaderboard.csv:
      template: bar_horizontal
      x: test
      y: model
  - data/plots/curves:
      x: epoch
      y: validation
