# Most people change only `models`, and the first keys of `extractor` and of `dataset`.
models: [pop, trending, buy_again, itemknn, bprmf, lightgcn, vbpr, freedom, blend]  # `receval models` lists them.
extractor:
  visual: resnet50        # The encoder for pictures. A list of encoders, or auto, lets them race.
  textual: null           # The encoder for text. Null takes multilingual for other scripts than Latin. Default: sbert.

  # A key that is null has the protocol's value, or else its default.
  audio: none             # whisper, wav2vec2 or none.
  attributes: none        # onehot or none.
  visual_file: null       # For precomputed: a feature store, a .npy matrix or a folder of .npy files.
  textual_file: null      # Like visual_file, for text.
  audio_file: null        # Like visual_file, for sound.
  attributes_file: null   # Like visual_file, for attributes.
  noise_width: 384        # How many values the control extractor noise gives.
  shuffle: none           # A control that deals real features to the wrong items: a modality, or all.
  hide: {}                # As in {visual: 0.3}: a seeded share of the items loses that modality.
  race_items: 2000        # How many items an encoder encodes before it has won.
  precision: null         # float32, bfloat16, float16, int8, or auto for the quicker of the first two. Default: float32.
  batch_size: null        # By default 8 pictures or 1,536 tokens, and on a GPU 64 or 16,384.
  normalize: null         # Scales vectors to unit length. By default, as the extractor says.
  max_tokens: null        # By default, the most that the text encoder reads.
  picture_size: null      # Shrinks pictures to this many pixels a side, which is faster.
  fusion: none            # Makes one modality of all: none, concatenate, sum, product or mean.
  pca: null               # Models project features reduced to this width, or whole ones for 0. Default: 128.

dataset:
  name: demo                 # demo (synthetic), local for your own tables, or a public dataset such as baby.
  interactions: null         # For local: a table with user_id and item_id, or another tool's folder.
  items: null                # For local: a table with item_id, title, description, image, audio.
  columns: {}                # For local: other column names, as in {user_id: shopper}.
  min_interactions: null     # Users and items with fewer rows are dropped. Under auto, none are. Default: 5.
  missing: null              # Items without picture or text: drop, impute as auto does, or neighbours. Default: drop.
  keep_repeats: null         # true lets an item be taken, and recommended, again. auto keeps frequent repeats. Default: false.

  # A key that is null has the protocol's value, or else its default.
  source: null               # For public datasets: a folder with their files, or other addresses to try in turn.
  header: null               # For local: the columns of a file without a header, as in [user, item].
  encoding: null             # For local: the text encoding of both tables, if it is not UTF-8.
  sheet: null                # For local: the workbook's sheet, or a list of sheets.
  items_columns: {}          # Like columns, for the items alone.
  items_header: null         # Like header, for the items.
  items_encoding: null       # Like encoding, for the items alone.
  items_sheet: null          # Like sheet, for the items.
  date_format: null          # For local: such as '%d/%m/%Y', where 01/02/2024 could be either month.
  guests: null               # For local: user ids that are nobody's. By default guest, null and the like.
  keep_returns: null         # For local: true counts returns, and cancelled or unpaid orders, as purchases. Default: false.
  goal: null                 # For local: the kinds of event that are a success. By default the purchases.
  context: null              # For local: the other kinds that stay. By default views, baskets and the like.
  exclude_items: []          # For local: further ids that are no products, such as [GIFTWRAP].
  keep_fees: false           # For local: true counts postage and fees as products.
  min_rating: null           # Rows that are rated lower are dropped. By default only those rated below 0.
  strip_html: null           # Tags and entities in titles and text are resolved. Default: true.
  text_fields: null          # Such as [title, description]. By default the description, else the title.
  keep_untaken: null         # true keeps the items that nobody has taken. Under auto, the data decides. Default: false.
  drop_nan_substrings: null  # The paper's faulty filter, which also drops "maintenance" and "Nancy". Default: false.
  attributes: []             # The columns that extractor.attributes reads, such as [brand, tags, price].

seeds: null               # How many seeds are averaged. Set it, and auto runs every model in full. Default: 3.
protocol: auto            # auto fills null keys from your own data. default, paper and mmrec have fixed rules.

split:
  method: null            # paper, mmrec, temporal, leave_one_out, cold_items or given. auto chooses one. Default: paper.
  seed: 42                # For the random splits.
  validation_share: 0.1   # Of the rows for temporal, and of the items for cold_items.
  test_share: 0.2         # Like validation_share, for the test part.
  validation_from: null   # For temporal: a date in quotes, such as '2024-10-01', in place of the share.
  test_from: null         # Like validation_from, for the test part.
  windows: null           # For temporal: how many test periods. Default: 1.
  catch_up: null          # For temporal: fit again with the validation rows, before the test. Default: true.

modalities: {}            # Further ones, as in {back: {kind: image, columns: [back_photo]}}.

# A checkpoint is a Hugging Face name or a local folder. For mmfashion, it is your own file.
extractors:
  resnet50: {checkpoint: microsoft/resnet-50}
  resnet50_torchvision: {checkpoint: IMAGENET1K_V2}
  mmfashion: {checkpoint: mmfashion.pth}
  vit: {checkpoint: google/vit-base-patch16-224}
  dinov2: {checkpoint: facebook/dinov2-small}
  sbert: {checkpoint: sentence-transformers/all-mpnet-base-v2}
  minilm: {checkpoint: sentence-transformers/all-MiniLM-L6-v2}
  e5: {checkpoint: intfloat/e5-small-v2}
  multilingual: {checkpoint: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
  granite: {checkpoint: ibm-granite/granite-embedding-small-english-r2}
  potion: {checkpoint: minishlab/potion-base-8M}
  qwen3vl: {checkpoint: Qwen/Qwen3-VL-Embedding-2B}
  align: {checkpoint: kakaobrain/align-base}
  altclip: {checkpoint: BAAI/AltCLIP}
  clip: {checkpoint: openai/clip-vit-base-patch16}
  siglip: {checkpoint: google/siglip-base-patch16-224}
  siglip2: {checkpoint: google/siglip2-base-patch16-224}
  clap: {checkpoint: laion/clap-htsat-unfused}
  whisper: {checkpoint: openai/whisper-base}
  wav2vec2: {checkpoint: facebook/wav2vec2-base-960h}

model_settings: {}        # As in {freedom: {layers: 3}}. `receval models NAME` lists them.
seed: null                # The first training seed. Default: 0.
device: auto              # auto, cpu, cuda or mps.

training:
  epochs: null              # The most epochs. Default: 200.
  batch_size: null          # By default 1024, or more where there are many rows.
  patience: null            # Validations without a gain before stopping, or 0 for never. Default: 20.
  outlast_popularity: null  # Patience waits until a model beats pop, and through a first dip. Default: true.
  validate_every: null      # Epochs between two validations. Default: 1.
  metric: null              # What picks the epoch and the settings, on validation. Default: ndcg@20.
  validation_users: null    # Validation scores a sample of this many users, or all for 0. Default: 25000.
  trainable_features: null  # true trains the features where the references do. Default: false.

tuning:
  method: null            # none, grid or optuna. Default: none.
  trials: null            # The most trials for each model. Without a budget, Optuna runs 20.
  seconds: null           # The most seconds for each model, checked at each validation.
  batch: null             # How many Optuna trials are proposed at once, for a cluster to run. Default: 1.
  quick: null             # Without a method, simple models choose a few settings on validation. Default: true.
  spaces: {}              # As in {freedom: {layers: [1, 2], learning_rate: {low: 0.001, high: 0.01}}}.

evaluation:
  cutoffs: null           # The lengths of the lists that are scored. Default: [20].
  metrics: null           # What is measured at each cutoff. Default: [recall, ndcg, hr].
  mask_validation: null   # A user's validation items are left out of their test list. Default: true.
  cold_users: null        # Users without a training row count. Default: true.
  cold_items: null        # Items without a training row can be recommended. Default: true.

answer:
  tolerance: 0.02         # The share of the best score that a cheaper option may lose.

download:
  workers: 16                     # Connections at once.
  timeout_seconds: 20             # The longest silence. A whole attempt at a picture may take three times that.
  retries: 4                      # Further attempts while a host gives nothing. A rate limit is waited out.
  max_image_megabytes: 50         # A larger picture is refused.
  max_audio_megabytes: 200        # A larger sound is refused.
  max_file_gigabytes: 50          # A larger dataset file is refused.
  allow_private_addresses: false  # true lets the data name pictures and sounds on your own network.
  skip_unreachable: false         # true counts a picture as missing if its host does not answer.
  max_failure_share: 0.2          # The run stops if more of the pictures fail.

# The rating track: dvc repro ratings
ratings:
  algorithms: []                # Such as [mean, auto, surprise]. `receval algorithms` lists them.
  budget_seconds: 300           # The search time of each automated algorithm.
  time_limit_seconds: null      # A longer run fails. By default twice the budget, plus 120.
  memory_limit_gigabytes: null  # By default three quarters of the machine's.
  seed: 4202021                 # For the split and the algorithms.
  split: random                 # random, or temporal to hold out the latest quarter.
  folds: 1                      # 1 holds out a random quarter, and more cross-validate.
  rows: file                    # file, or study for the order and the rows of the study's own splits.
  drop_repeats: false           # true keeps only the first row of each user and item.
  features: true                # auto uses the items' vectors, once `dvc repro` has made some.
  more_datasets: []             # As in [ml-1m, {name: yelp, source: yelp}].
  interpreters: {}              # Another Python for an algorithm or group, as in {lenskit: envs/lenskit/bin/python}.

cluster:
  address: null           # null (no Ray), local (a private Ray), auto or HOST:PORT (a running cluster).
  cpus_per_task: 1        # The cores that each task gets.
