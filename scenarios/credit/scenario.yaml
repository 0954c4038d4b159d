# A lender and a credit bureau boost trees on the people whom both know (see ../README.md).
# They learn how well the model ranks held-out loans, and neither the model nor who matched.
parties: [lender, bureau, helper]
program: scoring.py:evaluate

inputs:
  loans:
    owner: lender
    file: data/lender.csv
    table:
      id: {dtype: text}
      bad: {dtype: boolean}
      held_out: {dtype: boolean}
      amount: {dtype: integer, range: [0, 100000]}
      price: {dtype: integer, range: [0, 100000]}
      time: {dtype: integer, range: [0, 120]}
      income: {dtype: integer, range: [0, 10000], missing: true}
      expenses: {dtype: integer, range: [0, 10000]}
  people:
    owner: bureau
    file: data/bureau.csv
    table:
      id: {dtype: text}
      records: {categories: ["no", "yes"]}
      debt: {dtype: integer, range: [0, 1000000], missing: true}
      assets: {dtype: integer, range: [0, 1000000], missing: true}
      home: {categories: [ignore, other, owner, parents, priv, rent], missing: true}
      job: {categories: [fixed, freelance, others, partime], missing: true}
      seniority: {dtype: integer, range: [0, 100]}

outputs: [lender, bureau]
