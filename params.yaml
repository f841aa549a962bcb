# Change a value here, or for one experiment: dvc exp run -S extractor.visual=siglip
# A key that is null has the protocol's value, or else the default that its comment names.

protocol: default         # default, paper, mmrec

dataset:
  name: demo              # demo (synthetic), local, office, music, baby, toys, beauty,
                          # amazon2018/<Category> (or 2014, 2023), ml-100k, ml-1m, ml-latest-small,
                          # yelp, netflix, foodcom
  interactions: null      # for local: a table with user_id and item_id, or another tool's folder
  items: null             # for local: a table with item_id, title, description, image, audio
  columns: {}             # for local: other column names, as in {user_id: shopper}
  header: null            # for local: the columns of a file without a header, as in [user, item]
  encoding: null          # for local: UTF-8 by default
  sheet: null             # for local: the workbook's sheet, or a list of sheets
  items_columns: {}       # these four set the same for the items alone
  items_header: null
  items_encoding: null
  items_sheet: null
  guests: null            # for local: user ids that are nobody's; by default guest, null and the like
  keep_returns: null      # for local: true counts returns and cancelled orders as purchases
  date_format: null       # for local: such as '%d/%m/%Y'
  source: null            # for public datasets: another address, or a folder with their files
  min_interactions: null  # k of the k-core filter: 5 by default, 0 for none
  min_rating: null        # drop rows that are rated lower; by default every row counts
  strip_html: null        # true by default: tags and entities in titles and text are resolved
  missing: null           # items without picture or text: drop (default), impute
  text_fields: null       # such as [title, description]; by default the description, else the title
  attributes: []          # the columns that extractor.attributes reads, such as [brand, tags, price]
  keep_untaken: null      # true keeps the items that nobody has taken; false by default
  keep_repeats: null      # true lets an item be taken, and recommended, again; needs a split by time
  drop_nan_substrings: null  # the paper's faulty filter: false by default

download:
  workers: 16
  timeout_seconds: 20
  retries: 4
  max_image_megabytes: 50
  max_audio_megabytes: 200
  max_file_gigabytes: 50
  max_failure_share: 0.2
  allow_private_addresses: false  # true lets the data name pictures on your own network

split:
  method: null            # paper (default), mmrec, temporal, leave_one_out, cold_items, given
  seed: 42
  validation_share: 0.1   # of the rows for temporal, of the items for cold_items
  test_share: 0.2
  windows: null           # for temporal: how many test periods, 1 by default
  catch_up: null          # for temporal: true by default, to fit again with the validation rows

# Further modalities, as in {back: {kind: image, columns: [back_photo]}}. extractor.back then
# chooses the encoder. The kinds are image, text, audio and attributes.
modalities: {}

extractor:
  visual: resnet50        # `receval extractors` lists them
  textual: sbert
  audio: none             # whisper, wav2vec2
  attributes: none        # onehot
  visual_file: null       # for precomputed: a feature store, a .npy matrix or a folder of .npy files
  textual_file: null
  audio_file: null
  attributes_file: null
  shuffle: none           # a control that deals real features to the wrong items: a modality, or all
  noise_width: 384        # for the control extractor noise
  precision: float32      # float32, bfloat16, float16, int8
  batch_size: null        # by default, chosen for the device
  normalize: null         # scale vectors to unit length; by default, as the extractor says
  max_tokens: null        # by default, the most that the text encoder reads
  picture_size: null      # shrinks pictures to this many pixels a side, which is faster
  fusion: none            # make one modality of all: none, concatenate, sum, product, mean
  pca: null               # models project features reduced to this width: 128 by default, 0 for all

# A checkpoint is a name on the Hugging Face hub or a local folder.
extractors:
  resnet50: {checkpoint: microsoft/resnet-50}
  resnet50_torchvision: {checkpoint: IMAGENET1K_V2}
  mmfashion: {checkpoint: mmfashion.pth}  # your copy of the file
  vit: {checkpoint: google/vit-base-patch16-224}
  dinov2: {checkpoint: facebook/dinov2-small}
  sbert: {checkpoint: sentence-transformers/all-mpnet-base-v2}
  minilm: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
  e5: {checkpoint: intfloat/e5-small-v2}
  align: {checkpoint: kakaobrain/align-base}
  altclip: {checkpoint: BAAI/AltCLIP}
  clip: {checkpoint: openai/clip-vit-base-patch16}
  siglip: {checkpoint: google/siglip-base-patch16-224}
  whisper: {checkpoint: openai/whisper-base}
  wav2vec2: {checkpoint: facebook/wav2vec2-base-960h}

# `receval models` lists them, and `receval models NAME` one model's settings.
models: [pop, itemknn, bprmf, lightgcn, vbpr, freedom, blend]
model_settings: {}        # as in {freedom: {layers: 3}}

seed: null                # the first training seed: 0 by default
seeds: null               # how many seeds to average: 3 by default. One gives no verdict
device: auto              # auto, cpu, cuda, mps

training:
  epochs: null            # the most epochs: 200 by default
  batch_size: null        # by default 1024, or more where there are many rows
  patience: null          # validations without a gain before stopping: 20 by default, 0 for never
  outlast_popularity: null  # true by default: patience starts once the model beats pop
  validate_every: null    # every epoch by default
  validation_users: null  # validation scores a sample of users: 25000 by default, 0 for all
  metric: null            # what validation maximises: ndcg@20 by default
  trainable_features: null  # false by default

tuning:
  method: null            # none (default), grid, optuna
  quick: null             # true by default: without a method, simple models choose a few settings
  trials: null            # the most trials for each model
  seconds: null           # the most seconds for each model
  batch: null             # how many Optuna trials are proposed at once: 1 by default
  spaces: {}              # as in {freedom: {layers: [1, 2], learning_rate: {low: 0.001, high: 0.01}}}

evaluation:
  cutoffs: null           # [20] by default
  metrics: null           # [recall, ndcg, hr] by default
  mask_validation: null   # true by default: validation items are left out of the test lists
  cold_users: null        # true by default: users without a training row count
  cold_items: null        # true by default: items without a training row can be recommended

# The rating track: dvc repro ratings
ratings:
  algorithms: []          # such as [mean, auto, surprise]; `receval algorithms` lists them
  budget_seconds: 300     # the search time of each automated algorithm
  time_limit_seconds: null      # a longer run fails: by default twice the budget, plus 120
  memory_limit_gigabytes: null  # by default three quarters of the machine's
  seed: 4202021
  folds: 1                # 1 holds out a random quarter; more cross-validate
  rows: file              # file, or study for the order and the rows of the study's own splits
  drop_repeats: false     # keep only the first row of each user and item
  features: true          # auto uses the items' vectors, once `dvc repro` has made some
  more_datasets: []       # as in [ml-1m, {name: yelp, source: yelp}]
  interpreters: {}        # as in {lenskit: envs/lenskit/bin/python}

cluster:
  address: null           # null (no Ray), local (a private Ray), auto or HOST:PORT (a running cluster)
  cpus_per_task: 1
