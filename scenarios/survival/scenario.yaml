# Eighteen hospitals pool their patients with advanced lung cancer. The trial office learns the
# tables of a paper, and nobody sees a row. To draw the curves:
#   hushring run scenarios/survival/scenario.yaml --out results && python scenarios/survival/draw.py results
parties: [office, university, registry]
contributors: [
  site01, site02, site03, site04, site05, site06, site07, site10, site11,
  site12, site13, site15, site16, site21, site22, site26, site32, site33]
min_contributors: 10
program: lung.py:study
inputs:
  patients:
    owner: contributors
    file: "sites/{contributor}.csv"
    rows: 40
    table:
      days: {dtype: integer, range: [0, 4000]}
      died: {dtype: boolean}
      age: {dtype: integer, range: [18, 110]}
      sex: {categories: [male, female]}
      ecog: {dtype: integer, range: [0, 4], missing: true}
      weight_loss: {range: [-100, 200], missing: true}
min_group: 10
outputs: office
