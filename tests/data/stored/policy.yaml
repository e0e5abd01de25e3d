groups: {finance: {members: [finance-1, finance-2]}}
actions:
  payment.refund: {owners: [finance], second_reviewer_if: [{field: /amount, above: 500}], break_glass: [oncall], editable: [/amount]}
  cache.flush: {mode: auto}
  backup.delete: {mode: forbidden}
  brief.call: {expires_in: 1s, budget: 1s}
