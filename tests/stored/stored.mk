# Files that every later version must open. Each folder is one version of the formats.

SUITES += tests/stored/stored.bats
SUITES += tests/stored/tokenizers.bats
SUITES += tests/stored/q4_0.bats
