# MMRec's protocol, except that grid points are chosen on validation rather than on test.
dataset: {min_interactions: 5, missing: impute}
split: {method: mmrec, catch_up: false}
seed: 999
seeds: 1
extractor: {pca: 0}
training:
  outlast_popularity: false
  validation_users: 0
  epochs: 1000
  batch_size: 2048
  patience: 21
  validate_every: 1
  metric: recall@20
  trainable_features: true
evaluation:
  cutoffs: [5, 10, 20, 50]
  mask_validation: false
  cold_users: false
  cold_items: true
model_settings:
  bprmf: {learning_rate: 1.0e-3, penalty: frobenius, init: xavier_normal}
  lightgcn: {learning_rate: 1.0e-3, penalty: frobenius, init: xavier_uniform}
  vbpr: {learning_rate: 1.0e-3, penalty: frobenius}
  mmgcn: {layers: 3}
  grcn: {content_width: 64, routing_steps: 0}
  lgmrec: {learning_rate: 1.0e-3, regularization: 1.0e-6}
  mgcn: {learning_rate: 1.0e-3, regularization: 1.0e-4}
  bm3: &usual_rate {learning_rate: 1.0e-3}
  freedom: {learning_rate: 1.0e-3, init: xavier_uniform}
  smore: *usual_rate
  pgl: *usual_rate
  ngcf: *usual_rate
  ngcf_m: *usual_rate
  dgcf: *usual_rate
  sgl: *usual_rate
  simgcl: *usual_rate
  lightgcn_m: *usual_rate
tuning:
  method: grid
  quick: false
  spaces:
    bprmf: &factorisation
      regularization: [2, 1, 0.1, 1.0e-2, 1.0e-3, 1.0e-4, 1.0e-5]
    vbpr: *factorisation
    lightgcn: {layers: [1, 2, 3, 4], regularization: [1.0e-2, 1.0e-3, 1.0e-4, 1.0e-5, 1.0e-6]}
    mmgcn:
      regularization: [0, 1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2, 0.1]
      learning_rate: [1.0e-4, 5.0e-4, 1.0e-3, 5.0e-3, 1.0e-2]
    grcn:
      regularization: [0.1, 1.0e-2, 1.0e-3, 1.0e-4, 1.0e-5]
      learning_rate: [1, 0.1, 1.0e-2, 1.0e-3, 1.0e-4]
    lattice:
      regularization: [0, 1.0e-5, 1.0e-4, 1.0e-3]
      learning_rate: [1.0e-4, 5.0e-4, 1.0e-3, 5.0e-3]
    bm3: {layers: [1, 2], dropout: [0.3, 0.5], regularization: [0.01, 0.1]}
    freedom: {edge_dropout: [0.8, 0.9], regularization: [0, 1.0e-5, 1.0e-4, 1.0e-3]}
    mgcn: {contrast_weight: [0.001, 0.01, 0.1]}
    smore:
      layers: [3, 4]
      visual_neighbours: [10, 15, 20, 40]
      textual_neighbours: [10, 15, 20, 40]
      regularization: [1.0e-5, 1.0e-4]
      dropout: [0, 0.1]
    lgmrec: {}
    pgl: {}
