# Five sites pool their patients with diabetes. They compute nothing: each sends its shares to the
# three parties, and leaves.
parties: [university, registry, ministry]
contributors: [site1, site2, site3, site4, site5]
program: pooled.py:pooled
inputs:
  patients:
    owner: contributors
    file: "{contributor}.csv"
    rows: 150
    table:
      age: {dtype: integer, range: [18, 110]}
      bmi: {range: [10, 80]}
      pressure: {range: [30, 250]}
      glucose: {range: [20, 600]}
      progression: {range: [0, 500]}
min_group: 10
outputs: {overall: [university, ministry], by_weight: [university, ministry], correlations: university}
