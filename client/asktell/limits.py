"""Size limits on input. Each is well above realistic use."""

PARAMETERS = 500
CHOICES = 10_000
POOL_ROWS = 100_000
OBJECTIVES = 6
OUTCOMES = 100
CONSTRAINTS = 200
JOINT_OUTCOMES = 12
TERMS = 500
DEGREE = 6
WAVES = 10
RELATED_RESULTS = 1_000
NAME = 200  # lengths are in characters
LABEL = 2_000
TEXT = 20_000
REPORTS = 100_000
BATCH = 1_000
ADDED = 1_000_000  # per call
POINTS = 100_000
PATH_POINTS = 2_500
PATHS = 10_000
NUMBERS = 5_000_000  # per model query, in its request or its response
PAGE = 5_000
WHOLE = 2**53  # doubles and JSON cannot represent every larger integer
MESSAGE = 128 * 2**20
WAITING_ASKS = 1_024  # per server
CALLS = 4_096  # running or queued, per port
