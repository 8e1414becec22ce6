"""The sizes past which a scenario file is refused. docs/scenarios.md states them."""

FILE_BYTES = 10_000_000
NESTING = 50
YAML_VALUES = 500_000  # with every alias expanded
ARRAY_ENTRIES = 20_000_000
COMBINATIONS = 10_000  # of one scenario's parameters
SCENARIOS_PER_FILE = 100_000
POINTS = 1_000
DEFAULT_TIMEOUT = 300.0  # seconds; long enough for a check to run out of its own budget first
