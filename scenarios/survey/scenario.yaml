# A registry and a pollster have exports about partly the same people (see ../README.md).
# They learn statistics of those whom both know, and neither learns who those are.
parties: [registry, pollster, helper]
program: study.py:study

inputs:
  people:
    join:
      - owner: registry
        file: registry.csv
        key: ID
        decimal: ","
        columns:
          age: {dtype: integer, range: [0, 120]}
          town: {header: Town (millions), range: [0, 20]}
          education:
            categories: [grade school, some high school, high school, some college, college, master, PhD]
      - owner: pollster
        file: pollster.csv
        key: Respondent
        dtype: integer
        range: [0, 7]
        columns:
          news: {header: TV news}
          leaning: {header: Left-right}
          party: {}

outputs: [registry, pollster]
