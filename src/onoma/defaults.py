"""Default values of the public parameters. The Python API, the command and the service all read them from here.

This module imports nothing, so that `onoma --help` can show the values without loading any task.
"""

from typing import Final

# All tasks
METHOD: Final = "default"
VECTORS: Final = "default"
WORKERS: Final = 1
TEXT_COLUMN: Final = "text"
ID_COLUMN: Final = "id"

# link
LINK_KIND: Final = "all"

# extract
EXTRACT_THRESHOLD: Final = 0.4
EXTRACT_DELTA: Final = 0.8
EXTRACT_TAU: Final = 0.8
EXTRACT_BASE: Final = 2.0

# disambiguate and discover
DIFFUSION_ALPHA: Final = 0.75
DIFFUSION_GAMMA: Final = 0.66
DIFFUSION_DELTA: Final = 0.00001
DIFFUSION_MIN_CLUSTER_FRACTION: Final = 0.03
DISCOVER_MIN_COUNT: Final = 2

# match
MATCH_DUPLICATES: Final = "auto"
MATCH_THRESHOLD: Final = 0.5
MATCH_WEIGHTS: Final = "nt"
MATCH_TOP_WORDS: Final = 40
MATCH_MIN_COUNT: Final = 5

# categorize and tag
CATEGORIZE_THRESHOLD: Final = 0.0
SETTLE_BY: Final = "vat"
TAG_THRESHOLD: Final = 0.5
TAG_CLASSIFIER: Final = "forest"

# kb build
BUILD_MEMORY: Final = "2GB"
ID_SCHEME: Final = "auto"
INFER_REDIRECTS: Final = True

# serve and review
HOST: Final = "127.0.0.1"
SERVE_PORT: Final = 8000
REVIEW_PORT: Final = 0
