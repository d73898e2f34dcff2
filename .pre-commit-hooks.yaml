- id: dpb-generate-check
  name: dpb generate --check
  description: Fail if the project has a mistake, or its generated files are out of date.
  entry: dpb generate --check
  language: python
  pass_filenames: false
  always_run: true  # a deleted model changes the DAGs too, and pre-commit lists no deleted files
- id: dpb-generate
  name: dpb generate
  description: Write the generated files. Fail if the project has a mistake.
  entry: dpb generate
  language: python
  pass_filenames: false
  always_run: true
