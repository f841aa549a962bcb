# The grid of "Ducho meets Elliot" (arXiv 2409.15857), with its study of extraction batch size.
fixed:
  protocol: paper
  models: "[itemknn,bprmf,ngcf,dgcf,lightgcn,sgl,simgcl,vbpr,ngcf_m,grcn,lattice,bm3,freedom]"
axes:
  - - {dataset.name: office}
    - {dataset.name: music}
    - {dataset.name: baby}
    - {dataset.name: toys}
    - {dataset.name: beauty}
  - - {extractor.visual: resnet50_torchvision, extractor.textual: sbert}
    - {extractor.visual: mmfashion, extractor.textual: sbert}
    - {extractor.visual: clip, extractor.textual: clip}
    - {extractor.visual: align, extractor.textual: align}
    - {extractor.visual: altclip, extractor.textual: altclip}
  - - {extractor.batch_size: 1}
    - {extractor.batch_size: 4}
    - {extractor.batch_size: 8}
    - {extractor.batch_size: 16}
    - {extractor.batch_size: 32}
