version: demo
attesters:
  demo-ci: ci.pub
actions:
  shell.exec:
    budget: 1m
  payment.refund:
    mode: auto
    class: money
    effect: "Refund {amount} {currency} on order {order}"
    schema:
      type: object
      required: [order, amount]
      properties:
        order: {type: string}
        amount: {type: number, exclusiveMinimum: 0}
        currency: {enum: [EUR, USD], default: EUR}
        notify: {type: boolean, default: true}
        note: {type: string}
    editable: [/amount, /currency, /notify, /note]
    review_if:
      - {field: /amount, above: 50}
    refuse_if:
      - {field: /amount, above: 2000}
    rollback: charge the card again
    budget: 5m
  repo.patch:
    checks: [no-conflict-markers]
    rollback: revert the commit
    budget: 6m
  account.merge:
    card: record.update
    max_targets: 25
  message.send:
    mode: auto
    review_if:
      - {field: /to, outside_domains: [example.com]}
