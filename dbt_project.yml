# The dbt package. The rest of this repo is the Python tool, so dbt reads only macros/.
name: dpb
version: "0.1.0"
config-version: 2
require-dbt-version: ">=1.7.0"

macro-paths: [macros]
model-paths: []
test-paths: []
seed-paths: []
snapshot-paths: []
analysis-paths: []
