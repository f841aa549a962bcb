# The grid of "Ducho meets Elliot" (arXiv 2409.15857), with its study of extraction batch size.
fixed:
  protocol: paper
  models:
    [itemknn, bprmf, ngcf, dgcf, lightgcn, sgl, simgcl, vbpr, ngcf_m, grcn, lattice, bm3, freedom]
axes:
  Dataset:
    Office: {dataset.name: office}
    Music: {dataset.name: music}
    Baby: {dataset.name: baby}
    Toys: {dataset.name: toys}
    Beauty: {dataset.name: beauty}
  Encoder:
    ResNet-50 + Sentence-BERT: {extractor.visual: resnet50_torchvision, extractor.textual: sbert}
    MMFashion + Sentence-BERT: {extractor.visual: mmfashion, extractor.textual: sbert}
    CLIP: {extractor.visual: clip, extractor.textual: clip}
    ALIGN: {extractor.visual: align, extractor.textual: align}
    AltCLIP: {extractor.visual: altclip, extractor.textual: altclip}
  Batch:
    1: {extractor.batch_size: 1}
    4: {extractor.batch_size: 4}
    8: {extractor.batch_size: 8}
    16: {extractor.batch_size: 16}
    32: {extractor.batch_size: 32}
tables:
  main: {rows: [model, Encoder], columns: [Dataset, Batch], metrics: [recall@20]}
