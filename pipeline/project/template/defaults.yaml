# Most people change only the next ten settings and the two encoders under `extractor`.
models: [pop, trending, buy_again, itemknn, bprmf, lightgcn, vbpr, freedom, blend]  # `receval models` lists them
seeds: null               # how many seeds to average: 3 by default. One gives no verdict
protocol: auto            # auto fills null keys from your own data; default, paper and mmrec have fixed rules
dataset:
  name: demo              # demo (synthetic), local for your own tables, or a public dataset such as baby
  interactions: null      # for local: a table with user_id and item_id, or another tool's folder
  items: null             # for local: a table with item_id, title, description, image, audio
  columns: {}             # for local: other column names, as in {user_id: shopper}
  min_interactions: null  # users and items with fewer rows are dropped: 5 by default, 0 (none) under auto
  missing: null           # items without picture or text: drop (default), or impute as auto does
  keep_repeats: null      # true lets an item be taken, and recommended, again; auto keeps frequent repeats

  # A key that is null has the protocol's value, or else its default.
  header: null            # for local: the columns of a file without a header, as in [user, item]
  encoding: null          # for local: the text encoding, UTF-8 by default
  sheet: null             # for local: the workbook's sheet, or a list of sheets
  items_columns: {}       # like columns, for the items alone
  items_header: null      # like header, for the items
  items_encoding: null    # like encoding, for the items alone
  items_sheet: null       # like sheet, for the items
  guests: null            # for local: user ids that are nobody's; by default guest, null and the like
  keep_returns: null      # for local: true counts returns, and cancelled or unpaid orders, as purchases
  goal: null              # for local: the kinds of event that are a success; by default the purchases
  context: null           # for local: the other kinds that stay; by default views, baskets and the like
  exclude_items: []       # for local: ids that are no products, such as [POST]
  date_format: null       # for local: such as '%d/%m/%Y', where 01/02/2024 could be either month
  source: null            # for public datasets: another address, or a folder with their files
  min_rating: null        # drop rows that are rated lower; by default only those rated below 0
  strip_html: null        # true by default: tags and entities in titles and text are resolved
  text_fields: null       # such as [title, description]; by default the description, else the title
  attributes: []          # the columns that extractor.attributes reads, such as [brand, tags, price]
  keep_untaken: null      # true keeps the items that nobody has taken; false by default, and auto decides
  drop_nan_substrings: null  # the paper's faulty filter: false by default

extractor:
  visual: resnet50        # the encoder for pictures. A list of encoders, or auto, lets them race
  textual: sbert          # the encoder for text
  audio: none             # whisper, wav2vec2 or none
  attributes: none        # onehot or none
  visual_file: null       # for precomputed: a feature store, a .npy matrix or a folder of .npy files
  textual_file: null      # the same for text
  audio_file: null        # the same for sound
  attributes_file: null   # the same for attributes
  shuffle: none           # a control that deals real features to the wrong items: a modality, or all
  race_items: 2000        # how many items an encoder encodes before it has won
  noise_width: 384        # how many values the control extractor noise gives
  precision: null         # float32 (default), bfloat16, float16, int8, or auto for the quicker of the first two
  picture_size: null      # shrinks pictures to this many pixels a side, which is faster
  batch_size: null        # by default 8 pictures or 1,536 tokens, and on a GPU 64 or 16,384
  normalize: null         # scale vectors to unit length; by default, as the extractor says
  max_tokens: null        # by default, the most that the text encoder reads
  fusion: none            # make one modality of all: none, concatenate, sum, product, mean
  pca: null               # models project features reduced to this width: 128 by default, 0 for all

split:
  method: null            # paper (default), mmrec, temporal, leave_one_out, cold_items, given; auto chooses one
  seed: 42                # for the random splits
  validation_share: 0.1   # of the rows for temporal, of the items for cold_items
  test_share: 0.2         # the same for the test part
  validation_from: null   # for temporal: a date in quotes, such as '2024-10-01', in place of the share
  test_from: null         # the same for the test part
  windows: null           # for temporal: how many test periods, 1 by default
  catch_up: null          # for temporal: true by default, to fit again with the validation rows

modalities: {}            # further ones, as in {back: {kind: image, columns: [back_photo]}}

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
  multilingual: {checkpoint: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  align: {checkpoint: kakaobrain/align-base}
  altclip: {checkpoint: BAAI/AltCLIP}
  clip: {checkpoint: openai/clip-vit-base-patch16}
  siglip: {checkpoint: google/siglip-base-patch16-224}
  siglip2: {checkpoint: google/siglip2-base-patch16-224}
  clap: {checkpoint: laion/clap-htsat-unfused}
  whisper: {checkpoint: openai/whisper-base}
  wav2vec2: {checkpoint: facebook/wav2vec2-base-960h}

model_settings: {}        # as in {freedom: {layers: 3}}. `receval models NAME` lists them
seed: null                # the first training seed: 0 by default
device: auto              # auto, cpu, cuda, mps

training:
  epochs: null            # the most epochs: 200 by default
  batch_size: null        # by default 1024, or more where there are many rows
  patience: null          # validations without a gain before stopping: 20 by default, 0 for never
  outlast_popularity: null  # true by default: patience waits until a model beats pop or ends a dip
  validate_every: null    # epochs between two validations: 1 by default
  validation_users: null  # validation scores a sample of users: 25000 by default, 0 for all
  metric: null            # what validation maximises: ndcg@20 by default
  trainable_features: null  # true trains the features where the references do; false by default

tuning:
  method: null            # none (default), grid, optuna
  quick: null             # true by default: without a method, simple models choose a few settings
  trials: null            # the most trials for each model; without a budget, Optuna runs 20
  seconds: null           # the most seconds for each model, checked at each validation
  batch: null             # how many Optuna trials are proposed at once: 1 by default
  spaces: {}              # as in {freedom: {layers: [1, 2], learning_rate: {low: 0.001, high: 0.01}}}

evaluation:
  cutoffs: null           # the lengths of the lists that are scored: [20] by default
  metrics: null           # [recall, ndcg, hr] by default
  mask_validation: null   # true by default: validation items are left out of the test lists
  cold_users: null        # true by default: users without a training row count
  cold_items: null        # true by default: items without a training row can be recommended

answer:
  tolerance: 0.02         # the share of the best score that a cheaper option may lose

download:
  workers: 16             # connections at once
  timeout_seconds: 20     # the longest silence; a whole attempt at a picture may take three times that
  retries: 4              # further attempts after a passing fault
  max_image_megabytes: 50   # a larger picture is refused
  max_audio_megabytes: 200  # a larger sound is refused
  max_file_gigabytes: 50  # a larger dataset file is refused
  max_failure_share: 0.2  # the run stops if more of the pictures fail
  allow_private_addresses: false  # true lets the data name pictures on your own network

# The rating track: dvc repro ratings
ratings:
  algorithms: []          # such as [mean, auto, surprise]; `receval algorithms` lists them
  budget_seconds: 300     # the search time of each automated algorithm
  time_limit_seconds: null      # a longer run fails: by default twice the budget, plus 120
  memory_limit_gigabytes: null  # by default three quarters of the machine's
  seed: 4202021           # for the split and the algorithms
  split: random           # random, or temporal to hold out the latest quarter
  folds: 1                # 1 holds out a random quarter; more cross-validate
  rows: file              # file, or study for the order and the rows of the study's own splits
  drop_repeats: false     # keep only the first row of each user and item
  features: true          # auto uses the items' vectors, once `dvc repro` has made some
  more_datasets: []       # as in [ml-1m, {name: yelp, source: yelp}]
  interpreters: {}        # another Python for an algorithm or group, as in {lenskit: envs/lenskit/bin/python}

cluster:
  address: null           # null (no Ray), local (a private Ray), auto or HOST:PORT (a running cluster)
  cpus_per_task: 1        # the cores that each task gets
