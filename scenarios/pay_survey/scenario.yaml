# Fifty firms report their staff's hourly pay. Only the association learns the medians.
parties: [association, union, auditor]
contributors: [
  firm01, firm02, firm03, firm04, firm05, firm06, firm07, firm08, firm09, firm10,
  firm11, firm12, firm13, firm14, firm15, firm16, firm17, firm18, firm19, firm20,
  firm21, firm22, firm23, firm24, firm25, firm26, firm27, firm28, firm29, firm30,
  firm31, firm32, firm33, firm34, firm35, firm36, firm37, firm38, firm39, firm40,
  firm41, firm42, firm43, firm44, firm45, firm46, firm47, firm48, firm49, firm50]
min_contributors: 20
program: pay.py:medians
inputs:
  staff:
    owner: contributors
    file: "firms/{contributor}.csv"
    rows: 30
    table:
      wage: {range: [0, 1000]}
      sex: {categories: [female, male]}
      occupation: {categories: [management, office, sales, services, technical, worker]}
min_group: 20
outputs: association
