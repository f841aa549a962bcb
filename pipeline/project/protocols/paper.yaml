# "Ducho meets Elliot" (arXiv 2409.15857), as its code runs it.
dataset: {min_interactions: 0, missing: drop, drop_nan_substrings: true, strip_html: false}
split: {method: paper, catch_up: false}
extractors:
  resnet50_torchvision: {preprocessing: stretch}
seed: 123
seeds: 1
extractor: {pca: 0}
training:
  outlast_popularity: false
  validation_users: 0
  epochs: 200
  batch_size: 1024
  patience: 0
  validate_every: 10
  metric: recall@20
  trainable_features: true
evaluation:
  metrics: [recall, ndcg, graded_ndcg, hr]
  mask_validation: false
  cold_users: false
  cold_items: false
model_settings:
  itemknn: {use_ratings: true}
  bprmf: {sampler: user}
  vbpr: {sampler: user}
  lightgcn: {sampler: user, init: normal}
  freedom: {init: xavier_uniform}
  lightgcn_m: {sampler: user}
  sgl: {sampler: user, learning_rate: 0.003}
  smore: {learning_rate: 0.003}
  ngcf: {sampler: distinct_user}
  ngcf_m: {sampler: distinct_user}
  dgcf: {sampler: distinct_user}
  lattice: {sampler: distinct_user, neighbours: 20, original_weight: 0.7}
  bm3: {layers: 2, dropout: 0.3}
  simgcl: {regularization: 1.0e-4, learning_rate: 0.003}
tuning:
  method: grid
  quick: false
  spaces:
    bprmf: &ten_points
      learning_rate: &rates [1.0e-4, 5.0e-4, 1.0e-3, 5.0e-3, 1.0e-2]
      regularization: &penalties [1.0e-5, 1.0e-2]
    ngcf: *ten_points
    dgcf: *ten_points
    lightgcn: *ten_points
    sgl: *ten_points
    vbpr: *ten_points
    ngcf_m: *ten_points
    lightgcn_m: *ten_points
    mmgcn: *ten_points
    lattice: *ten_points
    freedom: *ten_points
    mgcn: *ten_points
    lgmrec: *ten_points
    smore: *ten_points
    pgl: *ten_points
    grcn: {learning_rate: [1.0e-4, 1.0e-3, 1.0e-2, 0.1, 1], regularization: *penalties}
    bm3: {learning_rate: *rates, regularization: [0.01, 0.1]}
    simgcl: {learning_rate: *rates, contrast_weight: [0.5, 2]}
    itemknn: {}
